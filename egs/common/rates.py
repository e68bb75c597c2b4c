"""Rates with bootstrap intervals, and the calibration of probabilities."""

from collections.abc import Hashable, Sequence

import numpy as np

_RESAMPLE_COUNT = 2000
_BAND_EDGES = (0.1, 0.35, 0.65, 0.9, 0.97)


def format_rate(
    hits: Sequence[int], groups: Sequence[Hashable], strata: Sequence[Hashable] | None = None
) -> str:
    """Format a percentage with its 95% interval, from resampling whole `groups`.

    With `strata`, each stratum counts equally.
    """
    if not hits:
        return ""
    group_ids, stratum_ids = (_number_values(x) for x in (groups, strata or [0] * len(hits)))
    group_count = group_ids.max() + 1
    totals = np.zeros((2, group_count, stratum_ids.max() + 1))
    np.add.at(totals[0], (group_ids, stratum_ids), hits)
    np.add.at(totals[1], (group_ids, stratum_ids), 1)
    probabilities = np.full(group_count, 1 / group_count)
    draws = np.random.default_rng(0).multinomial(group_count, probabilities, _RESAMPLE_COUNT)
    hit_counts, counts = np.vstack((np.ones(group_count), draws)) @ totals
    rates = 100 * (hit_counts / np.maximum(counts, 1)).sum(axis=1) / (counts > 0).sum(axis=1)
    low, high = np.percentile(rates[1:], (2.5, 97.5))
    return f"{rates[0]:.1f} [{low:.1f}, {high:.1f}]"


def measure_calibration(
    probabilities: Sequence[float], labels: Sequence[bool], weights: Sequence[float]
) -> tuple[list[float], float]:
    """Return the fraction of true `labels` in each band of probability, and the expected error."""
    bands = np.digitize(probabilities, _BAND_EDGES)
    totals, predicted, observed = (
        np.bincount(bands, np.multiply(weights, values), len(_BAND_EDGES) + 1)
        for values in (1.0, probabilities, labels)
    )
    fractions = np.divide(observed, totals, out=np.full(len(totals), np.nan), where=totals > 0)
    return fractions.tolist(), float(np.abs(predicted - observed).sum() / totals.sum())


def _number_values(values: Sequence[Hashable]) -> np.ndarray:
    ids: dict[Hashable, int] = {}
    return np.array([ids.setdefault(value, len(ids)) for value in values])
