"""Limiting a grammar's self-embedding depth, which makes it finite-state."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import csgraph, csr_array

from semlat.grammar.grammar import Grammar
from semlat.grammar.model import Category, Rule, qualify_name


def limit_embedding_depth(grammar: Grammar, depth: int) -> Grammar:
    """Return the grammar of the derivations with at most `depth` levels of self-embedding.

    Weights are unchanged. Pure left or right recursion is a loop, and is not counted.
    """
    rules_by_name: dict[str, list[Rule]] = defaultdict(list)
    for rule in grammar.list_weighted_rules():
        rules_by_name[rule.lhs.name].append(rule)
    start = grammar.definition.start
    component = _find_embedding_components(rules_by_name)
    back_edges = _find_back_edges(rules_by_name, start.name)

    def copy_category(category: Category, level: int) -> Category:
        return (
            category._replace(name=qualify_name(str(level), category.name)) if level else category
        )

    rules = []
    for name, alternatives in rules_by_name.items():
        loop_side = (
            0 if any(_list_symbol_names(rule.rhs[:1]) == [name] for rule in alternatives) else -1
        )
        for level in range(depth + 1 if name in component else 1):
            for rule in alternatives:
                rhs = list(rule.rhs)
                for index, part in enumerate(rule.rhs):
                    if not isinstance(part, str) and component.get(part.name, -1) == component.get(
                        name
                    ):
                        is_loop = part.name == name and index == loop_side % len(rhs)
                        rhs[index] = copy_category(
                            part, level + ((name, part.name) in back_edges and not is_loop)
                        )
                rules.append(rule._replace(lhs=copy_category(rule.lhs, level), rhs=tuple(rhs)))
    return Grammar(replace(grammar.definition, rules=rules, normalised=False))


def _list_symbol_names(parts: Sequence[Category | str]) -> list[str]:
    return [part.name for part in parts if not isinstance(part, str)]


def _find_embedding_components(rules_by_name: Mapping[str, Sequence[Rule]]) -> dict[str, int]:
    """Map each symbol in a self-embedding strongly connected component to that component's id."""
    ids = {name: index for index, name in enumerate(rules_by_name)}
    calls = np.array(
        [
            (ids[name], ids[part.name], index > 0, index < len(rule.rhs) - 1)
            for name, alternatives in rules_by_name.items()
            for rule in alternatives
            for index, part in enumerate(rule.rhs)
            if not isinstance(part, str) and part.name in ids
        ],
        np.int32,
    ).reshape(-1, 4)
    caller, callee, has_left, has_right = calls.T
    graph = csr_array((np.ones(len(calls)), (caller, callee)), shape=(len(ids), len(ids)))
    _, component = csgraph.connected_components(graph, connection="strong")
    is_internal = component[caller] == component[callee]
    embedding = set.intersection(
        *(
            set(component[caller[is_internal & (has_context > 0)]])
            for has_context in (has_left, has_right)
        )
    )
    return {
        name: int(component[index]) for name, index in ids.items() if component[index] in embedding
    }


def _find_back_edges(
    rules_by_name: Mapping[str, Sequence[Rule]], start: str
) -> set[tuple[str, str]]:
    """Return the back edges of a depth-first search of the call graph. Every cycle has one."""

    def iterate_callees(name: str) -> Iterator[str]:
        return (
            part for rule in rules_by_name.get(name, ()) for part in _list_symbol_names(rule.rhs)
        )

    back_edges = set()
    visited = {start}
    stack = {start: iterate_callees(start)}
    while stack:
        name = next(reversed(stack))
        if (part := next(stack[name], None)) is None:
            del stack[name]
        elif part in stack:
            back_edges.add((name, part))
        elif part not in visited:
            visited.add(part)
            stack[part] = iterate_callees(part)
    return back_edges
