import heapq

import numba
import numpy as np
import pytest

from semlat.search.heap import pop_heap, push_heap


@numba.njit
def apply_operations(operations, priorities, values):
    """Push each non-negative operation as its own priority, and pop for each negative one."""
    popped = [0][:0]
    size = 0
    for operation in operations:
        if operation >= 0:
            push_heap(priorities, values, size, operation, operation)
            size += 1
        elif size:
            size -= 1
            popped.append(pop_heap(priorities, values, size))
    return popped


@pytest.mark.parametrize("shares_array", [False, True])
def test_heap_matches_heapq(shares_array):
    operations = np.random.default_rng(0).integers(-60, 100, 2000)
    heap = []
    expected = []
    for operation in operations.tolist():
        if operation >= 0:
            heapq.heappush(heap, -operation)
        elif heap:
            expected.append(-heapq.heappop(heap))
    priorities = np.zeros_like(operations)
    values = priorities if shares_array else priorities.copy()
    assert len(expected) > 500
    assert apply_operations(operations, priorities, values) == expected
