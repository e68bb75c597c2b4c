"""A grammar's rules by symbol, with the graph of which symbol calls which."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Iterable, Mapping

from semlat.grammar.hierarchy import find_reachable
from semlat.grammar.meaning import Tree, parse_tag_slots
from semlat.grammar.model import Rule
from semlat.grammar.network import find_derivable


class RuleIndex:
    """Its queries take time in proportion to the symbols that they visit, and not to the rules.

    Attributes:
        rules: The rules of each symbol that has any.
    """

    def __init__(self, rules: Iterable[Rule]) -> None:
        groups: dict[str, list[Rule]] = defaultdict(list)
        for rule in rules:
            groups[rule.lhs.name].append(rule)
        self.rules = dict(groups)
        self._daughters = {
            name: {part.name for rule in group for part in rule.daughters}
            for name, group in groups.items()
        }
        self._parents: dict[str, set[str]] = {}
        for name, daughters in self._daughters.items():
            for daughter in daughters:
                self._parents.setdefault(daughter, set()).add(name)
        self._tag_names = {
            name: {tag_name for rule in group if rule.tag for tag_name in _list_tag_names(rule)}
            for name, group in groups.items()
        }
        self._replacements: frozenset[tuple[str, bool]] = frozenset()
        self._productive_cache: dict[frozenset[tuple[str, bool]], set[str]] = {}

    def with_lists(self, lists: Mapping[str, list[Rule]]) -> RuleIndex:
        """Return a copy in which each symbol of `lists` has those rules, of only terminals."""
        index = copy.copy(self)
        index.rules = {name: group for name, group in {**self.rules, **lists}.items() if group}
        index._daughters = self._daughters | {name: set() for name in lists}
        index._tag_names = self._tag_names | {name: set() for name in lists}
        index._replacements = frozenset((name, bool(group)) for name, group in lists.items())
        return index

    def get_tag_names(self, symbol: str) -> set[str]:
        """The names that the tags on the rules of `symbol` assign."""
        return self._tag_names.get(symbol, set())

    def find_descendants(self, symbols: Iterable[str]) -> set[str]:
        """Return `symbols`, and all that they call, directly or not."""
        return find_reachable(symbols, lambda name: self._daughters.get(name, ()))

    def list_parents(self, symbol: str) -> list[str]:
        return [name for name in self._parents.get(symbol, ()) if symbol in self._daughters[name]]

    def find_productive_symbols(self) -> set[str]:
        """Return the symbols that derive a sentence, ignoring features."""
        if self._replacements not in self._productive_cache:
            ids = {name: id for id, name in enumerate({**self.rules, **self._parents})}
            derivable = find_derivable(
                (ids[name], [~ids[part.name] for part in rule.daughters])
                for name, group in self.rules.items()
                for rule in group
            )
            productive = {name for name, id in ids.items() if id in derivable}
            self._productive_cache[self._replacements] = productive
        return self._productive_cache[self._replacements]


def _list_tag_names(rule: Rule) -> list[str]:
    return [slot.name for slot in parse_tag_slots(Tree(rule, [], 0, 1), ["word"], None)]
