"""Applying a grammar's likelihood floor to a parse."""

from collections.abc import Sequence

from semlat.grammar.floor import BACKOFF_PREFIX, Floor
from semlat.grammar.meaning import Tree


def is_plausible(floor: Floor | None, root: Tree, words: Sequence[str], score: float) -> bool:
    """Return whether a parse reaches `floor`, or needs no back-off rule and so is exempt.

    `score` is the log probability of the rules alone, without that of the input.
    """
    if floor is None or score >= floor.compute_min_score(words):
        return True
    return not any(node.rule.lhs.name.startswith(BACKOFF_PREFIX) for node in root.list_postorder())
