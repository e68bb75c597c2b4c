"""Fitting two logistic models so that the least of their probabilities predicts correctness."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from semlat.arrays import Floats
from semlat.recognition.calibration import Calibration
from semlat.recognition.features import Features, SentenceFeatures, SpanFeatures

_SENTENCE_SIGNS = SentenceFeatures(0, -1, 1, 1, 1, -1)
_SPAN_SIGNS = SpanFeatures(
    constant=0,
    loss=-1,
    log_loss=-1,
    log_edits=-1,
    relative_distance=-1,
    log_shared_letters=1,
    log_surplus_letters=-1,
    clarity=-1,
    is_homophone=1,
    is_minor=1,
    is_nonword=1,
    is_deletion=-1,
    is_insertion=0,
    is_grammar_word=-1,
    log_frequency=0,
    rarity=1,
    log_list_size=-1,
    context_doubt=1,
    log_matched_letters=1,
    noise=0,
)
"""Which way each feature may count, or 0 for either, so that unseen inputs are judged sensibly."""
_MAX_COEFFICIENTS = {"loss": -0.05, "relative_distance": -3.0}
"""So that a large loss and a different sound always count, however rare they are in the trials."""
_SOFTMIN_SHARPNESS = 3.0
_L2_PENALTY = 0.1


def fit_calibration(
    examples: Sequence[Features],
    labels: Sequence[bool],
    weights: Sequence[float],
    unused_features: Sequence[str] = (),
    max_loss_coefficient: float | None = None,
) -> Calibration:
    """Maximise the weighted likelihood of `labels`. `unused_features` get a coefficient of 0."""
    sentence_width = len(SentenceFeatures._fields)
    no_sentence, no_span = [0.0] * sentence_width, [0.0] * len(SpanFeatures._fields)
    rows = []
    for example in examples:
        rows.append([*example.sentence, *no_span])
        rows += [[*no_sentence, *span] for span in example.spans]
    design = np.array(rows, float)
    row_counts = np.array([1 + len(example.spans) for example in examples])
    first_rows = np.cumsum(row_counts) - row_counts
    label_signs = np.where(labels, 1.0, -1.0)
    names = (*SentenceFeatures._fields, *SpanFeatures._fields)
    penalties = _L2_PENALTY * np.where(np.array(names) == "constant", 0.01, 1.0)

    def compute_loss(coefficients: Floats) -> tuple[float, Floats]:
        exponents = -_SOFTMIN_SHARPNESS * design @ coefficients
        log_sums = np.logaddexp.reduceat(exponents, first_rows)
        margins = -label_signs * log_sums / _SOFTMIN_SHARPNESS
        slopes = np.repeat(-np.array(weights) * label_signs * expit(-margins), row_counts)
        responsibilities = np.exp(exponents - np.repeat(log_sums, row_counts))
        loss = penalties @ coefficients**2 / 2 - np.dot(weights, log_expit(margins))
        return loss, penalties * coefficients + (slopes * responsibilities) @ design

    bounds = [
        _get_bounds(name, sign, unused_features)
        for name, sign in zip(names, (*_SENTENCE_SIGNS, *_SPAN_SIGNS), strict=True)
    ]
    if max_loss_coefficient:
        bounds[names.index("loss")] = (None, max_loss_coefficient)
    initial = np.zeros(len(names))
    initial[0] = 4.0  # so that the spans are the first to explain a failure
    solution = minimize(compute_loss, initial, jac=True, bounds=bounds).x.round(3).tolist()
    return Calibration(
        SentenceFeatures(*solution[:sentence_width]), SpanFeatures(*solution[sentence_width:])
    )


def _get_bounds(
    name: str, sign: float, unused_features: Sequence[str]
) -> tuple[float | None, float | None]:
    if name in unused_features:
        return 0, 0
    if name in _MAX_COEFFICIENTS:
        return None, _MAX_COEFFICIENTS[name]
    return (0 if sign > 0 else None), (0 if sign < 0 else None)
