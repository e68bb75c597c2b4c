"""Aligning as sclite does. kaldialign has its costs, but breaks ties another way."""

from collections.abc import Sequence

import numpy as np

from semlat.arrays import Ints
from semlat.jit import kernel

_SUBSTITUTION_COST, _GAP_COST = 4, 3
_PAIRED, _INSERTED, _DELETED = range(3)


def align_words(
    reference: Sequence[str], hypothesis: Sequence[str], gap: str
) -> list[tuple[str, str]]:
    """Pairs of a reference word and a hypothesis word, with `gap` for a missing one."""
    ids = {word: id for id, word in enumerate([*reference, *hypothesis])}
    moves = _compute_moves(
        *(np.array([ids[word] for word in words], np.int64) for words in (reference, hypothesis))
    )
    remaining_reference, remaining_hypothesis, pairs = list(reference), list(hypothesis), []
    while remaining_reference or remaining_hypothesis:
        move = moves[len(remaining_reference), len(remaining_hypothesis)]
        pairs.append(
            (
                gap if move == _INSERTED else remaining_reference.pop(),
                gap if move == _DELETED else remaining_hypothesis.pop(),
            )
        )
    return pairs[::-1]


@kernel
def _compute_moves(reference: Ints, hypothesis: Ints) -> Ints:
    moves = np.full((len(reference) + 1, len(hypothesis) + 1), _INSERTED, np.int8)
    cost = np.arange(len(hypothesis) + 1) * _GAP_COST
    for row in range(1, len(reference) + 1):
        diagonal = cost[0]
        cost[0], moves[row, 0] = row * _GAP_COST, _DELETED
        for column in range(1, len(cost)):
            paired = diagonal + _SUBSTITUTION_COST * (reference[row - 1] != hypothesis[column - 1])
            diagonal = cost[column]
            inserted = cost[column - 1] + _GAP_COST
            best = cost[column] = min(paired, inserted, diagonal + _GAP_COST)
            if best == paired:
                moves[row, column] = _PAIRED
            elif best != inserted:
                moves[row, column] = _DELETED
    return moves
