"""Sets of integers, and the solutions of a linear constraint over them."""

import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

Interval: TypeAlias = tuple[int, int]
"""Both bounds are included."""
Intervals: TypeAlias = tuple[Interval, ...]
"""Sorted, and neither overlapping nor adjacent."""

UNBOUNDED = 10**30
"""As an upper bound, it stands for infinity."""
ALL_INTEGERS: Intervals = ((-UNBOUNDED, UNBOUNDED),)


class Term(NamedTuple):
    """`coefficient` times a variable that lies in [`low`, `high`]."""

    coefficient: int
    low: int
    high: int


def merge_intervals(intervals: Iterable[Interval]) -> Intervals:
    """Return the union of `intervals`, which may be empty, overlapping or unsorted."""
    merged: list[Interval] = []
    for low, high in sorted(intervals):
        if merged and low <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(merged[-1][1], high)
        elif low <= high:
            merged.append((low, high))
    return tuple(merged)


def clip_intervals(intervals: Intervals, low: int, high: int) -> Intervals:
    """Intersect `intervals` with [`low`, `high`]."""
    begin = bisect.bisect_left(intervals, low, key=lambda interval: interval[1])
    end = bisect.bisect_right(intervals, high, key=lambda interval: interval[0])
    return tuple((max(first, low), min(last, high)) for first, last in intervals[begin:end])


def shift_intervals(intervals: Intervals, offset: int) -> Intervals:
    return tuple(
        (low + offset, high if high >= UNBOUNDED else high + offset) for low, high in intervals
    )


def compute_sum_bounds(terms: Sequence[Term]) -> Interval:
    products = [sorted((x.coefficient * x.low, x.coefficient * x.high)) for x in terms]
    return sum(low for low, _ in products), min(sum(high for _, high in products), UNBOUNDED)


def solve_sum(terms: Sequence[Term], allowed: Intervals) -> Iterator[list[Intervals]]:
    """Partition the assignments for which the sum of `terms` is in `allowed` into products of sets.

    Each result has one set per term. There are few if no coefficient is 0, and `terms` go from the
    most significant to the least, as the digits of a number do.
    """
    if not terms:
        yield from [[]] * len(clip_intervals(allowed, 0, 0))
        return
    term, *rest = terms
    rest_low, rest_high = compute_sum_bounds(rest)
    values_by_remainder: dict[Intervals, list[Interval]] = defaultdict(list)
    boundary_values: set[int] = set()
    for low, high in allowed:
        inner = _solve_term(term, low - rest_low, high - rest_high)
        outer = _solve_term(term, low - rest_high, high - rest_low)
        if inner.start < inner.stop:  # these values allow every remainder
            values_by_remainder[((rest_low, rest_high),)].append((inner.start, inner.stop - 1))
            boundary_values.update(range(outer.start, inner.start), range(inner.stop, outer.stop))
        else:
            boundary_values.update(outer)
    for value in sorted(boundary_values):
        product = term.coefficient * value
        sums = clip_intervals(allowed, product + rest_low, product + rest_high)
        values_by_remainder[shift_intervals(sums, -product)].append((value, value))
    for remainder, values in values_by_remainder.items():
        for rest_sets in solve_sum(rest, remainder):
            yield [merge_intervals(values), *rest_sets]


def _solve_term(term: Term, low: int, high: int) -> range:
    """The values of the variable for which `term` is in [`low`, `high`]."""
    if term.coefficient < 0:
        low, high = high, low
    first = -(-low // term.coefficient)
    return range(max(first, term.low), min(high // term.coefficient, term.high) + 1)
