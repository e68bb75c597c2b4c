"""Token times from Whisper's cross-attention, by dynamic time warping."""

import numpy as np

from semlat.arrays import Floats, Ints

FRAME_SHIFT = 0.02

_MAX_FIRST_TOKEN_SECONDS = 0.3
_MAX_TOKEN_SECONDS = 0.8
"""The warping gives each pause to the token before it, and leading silence to the first token."""


def align_tokens(attention: Floats) -> Floats:
    """Return each token's start and end in seconds, with shape (token count, 2).

    Args:
        attention: The weights with which each token and then the end token was predicted, by
            token, head and frame of the audio.
    """
    weights = attention / np.maximum(attention.sum(axis=2, keepdims=True), 1e-20)
    similarity = (weights / np.maximum(np.linalg.norm(weights, axis=0), 1e-20)).mean(axis=1)
    bounds = FRAME_SHIFT * _find_start_frames(similarity)
    starts, ends = bounds[:-1].copy(), bounds[1:]
    starts[:1] = np.maximum(ends[:1] - _MAX_FIRST_TOKEN_SECONDS, 0)
    return np.column_stack((starts, np.minimum(ends, starts + _MAX_TOKEN_SECONDS)))


def _find_start_frames(similarity: Floats) -> Ints:
    """Divide the frames among the rows, in order, so that the sum of `similarity` is greatest."""
    sums = np.cumsum(np.pad(similarity, ((0, 0), (1, 0))), axis=1)
    entry_scores = np.zeros_like(sums)  # by row and its start frame, less the row's sum up to there
    entry_scores[0, 1:] = -np.inf
    for row in range(1, len(sums)):
        end_scores = np.maximum.accumulate(entry_scores[row - 1]) + sums[row - 1]
        entry_scores[row] = end_scores - sums[row]
    starts = [similarity.shape[1]]
    for scores in entry_scores[::-1]:
        starts.append(int(scores[: starts[-1] + 1].argmax()))
    return np.array(starts[:0:-1])
