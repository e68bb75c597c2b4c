"""Validation and normalization of a CTC model's emissions."""

import numpy as np

from semlat.arrays import Floats, make_readonly_array
from semlat.errors import InputError
from semlat.tokens.folding import MIN_LOG_PROBABILITY


def validate_logits(scores: Floats, token_count: int) -> tuple[Floats, Floats]:
    """Return float32 logits of shape (frames, token_count), and the maximum of each frame.

    `scores` holds logits, log probabilities or probabilities, and may have no frames.

    Raises:
        InputError: If `scores` has another shape, or holds NaN or infinity.
    """
    scores = np.asarray(scores)
    if scores.ndim == 3 and len(scores) == 1:
        scores = scores[0]
    if scores.ndim != 2 or scores.shape[1] != token_count or scores.dtype.kind not in "fiu":
        is_off_by_one = scores.ndim == 2 and abs(scores.shape[1] - token_count) == 1
        raise InputError(
            f"expected frames by {token_count} tokens, not {scores.dtype} {scores.shape}"
            + "; give the blank's column with --blank-id" * is_off_by_one
        )
    is_nonnegative = len(scores) and scores[0].min() >= 0 and scores.min() >= 0
    if is_nonnegative and np.allclose(scores.sum(axis=1, dtype=np.float32), 1, atol=1e-2):
        scores = np.log(np.maximum(scores, 1e-30, dtype=np.float32))
    scores = make_readonly_array(scores, np.float32)
    if not np.isfinite(peaks := scores.max(axis=1)).all():
        raise InputError("the scores hold NaN or infinity")
    return scores, peaks


def compute_log_probabilities(scores: Floats, token_count: int) -> Floats:
    """Return the log-softmax of `validate_logits(scores, token_count)`."""
    scores, peaks = validate_logits(scores, token_count)
    shifted = np.maximum(scores - peaks[:, None], MIN_LOG_PROBABILITY)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))
