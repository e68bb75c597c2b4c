"""A prefix tree over integer sequences, in flat arrays for kernels."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from semlat.arrays import Ints, make_readonly_array
from semlat.jit import inner_kernel

ROOT = 0
ABSENT = -1


class PrefixTree(NamedTuple):
    """The children of node n are nodes `child_splits[n] : child_splits[n + 1]`, sorted by label."""

    child_splits: Ints
    labels: Ints
    values: Ints
    """The value of the key that ends at each node, or ABSENT."""


def build_prefix_tree(values_by_key: Mapping[tuple[int, ...], int]) -> PrefixTree:
    """Build the tree of the keys, with nodes in breadth-first order."""
    prefixes = {key[:length] for key in values_by_key for length in range(1, len(key) + 1)}
    nodes = [(), *sorted(prefixes, key=lambda prefix: (len(prefix), prefix))]
    node_ids = {prefix: node for node, prefix in enumerate(nodes)}
    parents = [node_ids[prefix[:-1]] for prefix in nodes[1:]]
    return PrefixTree(
        make_readonly_array(np.searchsorted(parents, np.arange(len(nodes) + 1)) + 1, np.int32),
        make_readonly_array([ABSENT, *(prefix[-1] for prefix in nodes[1:])], np.int32),
        make_readonly_array([values_by_key.get(prefix, ABSENT) for prefix in nodes], np.int32),
    )


@inner_kernel
def find_child(tree: PrefixTree, node: int, label: int) -> int:
    """Return the child of `node` that has `label`, or ABSENT."""
    low = int(tree.child_splits[node])
    high = int(tree.child_splits[node + 1])
    while high - low > 1:
        middle = (low + high) >> 1
        if tree.labels[middle] <= label:
            low = middle
        else:
            high = middle
    return low if low < high and tree.labels[low] == label else ABSENT
