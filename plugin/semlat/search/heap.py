"""A binary max-heap for kernels, in two parallel arrays that the caller allocates.

A heap of keys alone may pass one array as both `priorities` and `values`.
"""

from semlat.arrays import Array, Ints
from semlat.jit import inner_kernel


@inner_kernel
def push_heap(priorities: Array, values: Ints, size: int, priority: float, value: int) -> None:
    """Insert `value` into a heap that has `size` elements before the call, in O(log size)."""
    index = size
    while index > 0 and priorities[(index - 1) >> 1] < priority:
        parent = (index - 1) >> 1
        priorities[index], values[index] = priorities[parent], values[parent]
        index = parent
    priorities[index], values[index] = priority, value


@inner_kernel
def pop_heap(priorities: Array, values: Ints, size: int) -> int:
    """Remove and return the top value of a heap that has `size` elements after the call."""
    top = int(values[0])
    last_priority, last_value = priorities[size], values[size]
    index = 0
    while 2 * index + 1 < size:
        child = 2 * index + 1
        child += int(priorities[child + 1] > priorities[child])
        if priorities[child] <= last_priority:
            break
        priorities[index], values[index] = priorities[child], values[child]
        index = child
    priorities[index], values[index] = last_priority, last_value
    return top
