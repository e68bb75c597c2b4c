"""The three kinds of knowledge source. Any object with the right members is one.

A source may also have `finish()`, which is called when a run ends.
"""

from collections.abc import Iterable, Sequence
from typing import Protocol, runtime_checkable

from semlat.arrays import Ints
from semlat.lattice import Lattice


@runtime_checkable
class Expander(Protocol):
    """Has state along a path, and so reshapes the lattice."""

    def expand(self, lattice: Lattice, beam: float) -> Lattice:
        """A lattice with the source's column. It may drop paths more than `beam` below the best."""


@runtime_checkable
class ArcScorer(Protocol):
    """Adds columns, having seen the whole document."""

    def score_arcs(self, document: Sequence[Lattice]) -> Iterable[Lattice]:
        """Each lattice in turn, after `with_scores`."""


@runtime_checkable
class PathScorer(Protocol):
    """Needs whole hypotheses, and so sees only the N best."""

    @property
    def column(self) -> str: ...

    @property
    def weight(self) -> float:
        """The column's weight, unless the user gives one."""

    def score_paths(self, hypotheses: Sequence[Sequence[str]], history: str) -> Sequence[float]:
        """A score for each. `history` has the document's latest utterances, one a line."""


@runtime_checkable
class PathSearcher(PathScorer, Protocol):
    """A path scorer that finds its own hypotheses, in place of the N best."""

    def find_paths(self, lattice: Lattice, n: int) -> list[Ints]:
        """At least one path and at most `n`, with distinct words."""


@runtime_checkable
class Finisher(Protocol):
    """A source that reports at the end of a run."""

    def finish(self) -> None: ...


Source = Expander | ArcScorer | PathScorer
