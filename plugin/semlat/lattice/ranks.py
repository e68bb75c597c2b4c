"""A prior on the order of an N-best list, whose scores may be on any scale."""

from collections.abc import Sequence

import numpy as np

from semlat.arrays import Floats

RANK = "rank"
"""The column that keeps hypothesis k at least `MIN_GAP_SLOPE` ln k nats below the first."""
RESIDUAL = "residual"
"""The column that holds a hypothesis's total less the acoustic and LM scores given beside it."""

MIN_GAP_SLOPE = 3.0
"""Tuned on half of the speakers of LibriSpeech's five-best lists."""
UNSCORED_SLOPE = 8.0
"""Without scores, hypothesis k scores minus this times ln k."""


def compute_rank_penalties(scores: Sequence[float] | Floats) -> Floats:
    """Return what to add to each score so that rank k lies `MIN_GAP_SLOPE` ln k below rank 1.

    Length-normalised scores differ by hundredths, so any knowledge source would overrule them.
    A hypothesis that is already far enough below gets 0. Of equal scores the earlier ranks first.
    """
    values = np.asarray(scores, np.float64)
    ranks = np.argsort(np.argsort(-values, kind="stable")) + 1
    ceilings = values.max() - MIN_GAP_SLOPE * np.log(ranks)
    return np.subtract(ceilings, values, out=np.zeros(len(values)), where=values > ceilings)
