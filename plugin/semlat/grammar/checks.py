"""Semantic checks of a grammar whose rules are all syntactically valid."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from semlat.errors import InputError
from semlat.grammar.feature_expansion import expand_features
from semlat.grammar.model import (
    Category,
    Definition,
    Join,
    Rule,
    Shared,
    Value,
    Variable,
    strip_layer,
)
from semlat.grammar.network import CompiledGrammar, find_derivable
from semlat.grammar.terms import TermWriter
from semlat.grammar.unify import has_unbounded_growth
from semlat.grammar.writing import format_rule

MAX_EMPTY_TREE_NODES = 100_000

_MAX_CYCLE_LENGTH = 3
_MAX_CYCLE_SEARCH_STEPS = 5_000
_MAX_CHECKED_RULES = 2_000


def list_undefined_symbols(network: CompiledGrammar) -> list[str]:
    """List the symbols without rules. In NLTK's notation these are lists not yet supplied."""
    undefined = np.flatnonzero(network.tables.symbols["root"] == 0).tolist()
    return [strip_layer(network.symbol_names[symbol]) for symbol in undefined]


def check_grammar(definition: Definition, network: CompiledGrammar, lists: Collection[str]) -> None:
    """Raise InputError if the language is empty, or trees or features grow without input."""
    start = definition.start.name
    ids = network.symbol_ids
    undefined = set(list_undefined_symbols(network))
    if start in undefined and start not in lists:
        raise InputError(f"the start category {start} has no rules")
    shapes = {
        (lhs.name, *[part.name for part in rhs if not isinstance(part, str)])
        for lhs, rhs, weight, _ in definition.rules
        if weight != 0
    }
    rules = ((ids[lhs], [~ids[name] for name in daughters]) for lhs, *daughters in shapes)
    supplied = ((ids[name], ()) for name in (*undefined, *lists) if name in ids)
    if ids[start] not in find_derivable([*rules, *supplied]):
        raise InputError(
            f"the grammar accepts nothing: no expansion of {strip_layer(start)} ever ends"
        )
    _check_empty_trees(definition.rules, network)
    _check_growth(definition.rules, network)
    is_small = len(network.tables.states) < _MAX_CHECKED_RULES
    if network.has_features and is_small and not undefined and not lists:
        expanded = expand_features(network, _MAX_CHECKED_RULES)
        if expanded is not None and not expanded.rules:
            raise InputError("the grammar accepts nothing: its features never agree")


def _check_empty_trees(rules: Sequence[Rule], network: CompiledGrammar) -> None:
    """Limit each symbol's smallest empty tree, which nested optional repeats make exponential.

    Uses Knuth's generalization of Dijkstra's algorithm.
    """
    is_nullable = network.tables.symbols["is_nullable"]
    nullable = {network.symbol_names[symbol] for symbol in np.flatnonzero(is_nullable).tolist()}
    if not nullable:
        return
    rules = [rule for rule in rules if rule.weight != 0]
    pending_counts = [len(rule.rhs) for rule in rules]
    node_counts = [1] * len(rules)
    callers: dict[str, list[int]] = {name: [] for name in nullable}
    for index, rule in enumerate(rules):
        for part in rule.rhs:
            if not isinstance(part, str) and part.name in callers:
                callers[part.name].append(index)
    ready = sorted((1, rule.lhs.name) for rule in rules if not rule.rhs)
    while ready:
        size, name = heapq.heappop(ready)
        for index in callers.pop(name, ()):
            node_counts[index] += size
            pending_counts[index] -= 1
            if node_counts[index] > MAX_EMPTY_TREE_NODES:
                raise InputError(
                    f"a part with no words is past the limit of {MAX_EMPTY_TREE_NODES:,} nodes; "
                    "are repeats of an optional part nested?"
                )
            if not pending_counts[index]:
                heapq.heappush(ready, (node_counts[index], rules[index].lhs.name))


def _check_growth(rules: Sequence[Rule], network: CompiledGrammar) -> None:
    """Reject short unary cycles that grow features. The parser's term limit catches the rest."""
    nullable = network.tables.symbols["is_nullable"]
    unary: dict[str, list[Rule]] = defaultdict(list)
    for rule in rules:
        if rule.lhs.features and str not in map(type, rule.rhs):
            daughters = rule.daughters
            non_nullable = [
                part for part in daughters if not nullable[network.symbol_ids[part.name]]
            ]
            if len(daughters) == 1 or (
                len(non_nullable) == 1
                and sum(bool(daughter.features) for daughter in daughters) == 1
            ):
                (daughter,) = non_nullable or daughters
                unary[daughter.name].append(Rule(rule.lhs, (daughter,)))

    steps = iter(range(_MAX_CYCLE_SEARCH_STEPS))

    def iterate_cycles(path: list[Rule]) -> Iterator[list[Rule]]:
        if path[-1].lhs.name == path[0].daughters[0].name:
            yield path
        elif len(path) < _MAX_CYCLE_LENGTH:
            for rule, _ in zip(unary.get(path[-1].lhs.name, ()), steps, strict=False):
                yield from iterate_cycles([*path, rule])

    writer = TermWriter(None, {})
    for rule in (rule for group in unary.values() for rule in group if _increases_depth(rule)):
        for cycle in iterate_cycles([rule]):
            if has_unbounded_growth(list(map(writer.encode_rule, cycle))):
                raise InputError(f"features grow without bound in {format_rule(rule)}")


def _increases_depth(rule: Rule) -> bool:
    mother, daughter = (
        _compute_variable_depths(category) for category in (rule.lhs, rule.daughters[0])
    )
    return any(
        max(depths) > min(daughter[name]) for name, depths in mother.items() if name in daughter
    )


def _compute_variable_depths(category: Category) -> dict[str, list[int]]:
    depths: dict[str, list[int]] = defaultdict(list)
    unvisited: list[tuple[Value, int]] = [(category.features, 0)]
    for value, depth in unvisited:
        if isinstance(value, Variable | Shared):
            depths[value.name].append(depth)
        inside = value.features if isinstance(value, Shared) else value
        if isinstance(inside, Mapping | Join):
            parts = inside.parts if isinstance(inside, Join) else inside.values()
            unvisited += [(part, depth + 1) for part in parts]
    return depths
