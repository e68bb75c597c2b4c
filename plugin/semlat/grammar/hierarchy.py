"""Meaning trees: the hyponymy and opposition relations between categories."""

from __future__ import annotations

import graphlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from semlat.errors import InputError

MAX_HEIGHT = 100

Key = TypeVar("Key")


@dataclass(frozen=True)
class MeaningTree:
    """A category may have several parents, as in WordNet, but may not lie below itself."""

    kinds: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The direct hyponyms of each category."""
    opposed: Sequence[Sequence[str]] = ()
    """Groups, each of whose members excludes the others."""

    def __post_init__(self) -> None:
        height: dict[str, int] = {}
        try:
            for name in graphlib.TopologicalSorter(self.kinds).static_order():
                children = self.kinds.get(name, ())
                height[name] = 1 + max((height[child] for child in children), default=0)
        except graphlib.CycleError as error:
            cycle = " > ".join(error.args[1][::-1])
            raise InputError(f"a category subsumes itself: {cycle}") from None
        if max(height.values(), default=0) > MAX_HEIGHT:
            raise InputError(f"categories are nested past the limit of {MAX_HEIGHT}")

    @property
    def categories(self) -> set[str]:
        return set(self.kinds).union(*self.kinds.values(), *self.opposed)

    @classmethod
    def union(cls, trees: Sequence[MeaningTree]) -> MeaningTree:
        kinds: dict[str, dict[str, None]] = {}
        for tree in trees:
            for parent, children in tree.kinds.items():
                kinds.setdefault(parent, {}).update(dict.fromkeys(children))
        opposed = tuple(group for tree in trees for group in tree.opposed)
        return cls({parent: list(children) for parent, children in kinds.items()}, opposed)

    def with_renamed_categories(self, rename: Callable[[str], str]) -> MeaningTree:
        kinds = {
            rename(parent): list(map(rename, children)) for parent, children in self.kinds.items()
        }
        return MeaningTree(kinds, tuple(list(map(rename, group)) for group in self.opposed))

    def hyponyms(self, name: str) -> set[str]:
        """Return `name` and all categories below it."""
        return find_reachable([name], lambda parent: self.kinds.get(parent, ()))

    def hyperonyms(self, name: str) -> set[str]:
        """Return `name` and all categories above it."""
        return find_reachable([name], self._list_parents)

    def co_hyponyms(self, name: str) -> set[str]:
        """Return the other children of the parents of `name`."""
        return {child for parent in self._list_parents(name) for child in self.kinds[parent]} - {
            name
        }

    def opposites(self, name: str) -> set[str]:
        """Return the hyponyms of every opposite of `name` or of one of its hyperonyms."""
        ancestors = self.hyperonyms(name)
        groups = (group for group in self.opposed if ancestors.intersection(group))
        antonyms = set[str]().union(*groups) - ancestors
        return set[str]().union(*map(self.hyponyms, antonyms)) - self.hyponyms(name)

    def _list_parents(self, name: str) -> list[str]:
        return [parent for parent, children in self.kinds.items() if name in children]


def find_reachable(
    starts: Iterable[Key], get_successors: Callable[[Key], Iterable[Key]]
) -> set[Key]:
    """Return `starts` and every key that `get_successors` leads to from them."""
    visited = set(starts)
    frontier = list(visited)
    while frontier:
        successors = set(get_successors(frontier.pop())) - visited
        frontier += successors
        visited |= successors
    return visited
