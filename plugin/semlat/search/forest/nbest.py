"""The N best distinct word sequences (yields) of a forest, over all alignments and parses."""

import numpy as np

from semlat.arrays import Array, Ints
from semlat.jit import inner_kernel, kernel
from semlat.search.earley.kernels import NONE
from semlat.search.observations import EPSILON_TRANSITION

_INITIAL_CAPACITY = 1 << 10
_HASH_BASE = np.uint64(0x9E3779B97F4A7C15)
_CANDIDATE = np.dtype(
    [
        ("score", "f8"),
        ("hash", "u8"),
        ("scale", "u8"),  # _HASH_BASE to the power of the number of words
        *((name, "i4") for name in ("edge", "left", "child")),
    ],
    align=True,
)


def find_best_yields(
    edges: Array, root: int, is_cyclic: bool, word_by_arc: Ints, n: int
) -> list[tuple[float, Ints]]:
    """Implement `Forest.find_best_sentences` for `edges` in bottom-up order.

    Each entry retains its `n` best distinct yields, since no other can be part of the root's.
    """
    heads = np.unique(edges["head"])
    row_by_entry = np.zeros(heads[-1] + 2, np.int64)  # NONE maps to row 0, the empty yield.
    row_by_entry[heads] = 1 + np.arange(len(heads))
    rankings = np.zeros((len(heads) + 1, n), np.int32)
    sizes = np.zeros(len(heads) + 1, np.int64)
    words = word_by_arc.astype(np.uint64)
    candidates = np.zeros(_INITIAL_CAPACITY, _CANDIDATE)
    while not _rank_yields(edges, row_by_entry, words, is_cyclic, rankings, sizes, candidates):
        candidates = np.zeros(8 * len(candidates), _CANDIDATE)
    row = row_by_entry[root]
    return [
        (float(candidates["score"][index]), _trace_arcs(index, candidates, edges))
        for index in rankings[row, : sizes[row]].tolist()
    ]


@kernel
def _rank_yields(
    edges: Array,
    row_by_entry: Ints,
    word_by_arc: Ints,
    is_cyclic: bool,
    rankings: Ints,
    sizes: Ints,
    candidates: Array,
) -> bool:
    """Fill `rankings` with indices into `candidates`. Return False if that array is too small."""
    sizes[:] = 0
    sizes[0] = 1
    candidates[0]["scale"] = 1
    candidate_count = 1
    has_changed = True
    while has_changed:
        has_changed = False
        for index in range(len(edges)):
            edge = edges[index]
            row = row_by_entry[edge["head"]]
            left_row, child_row = row_by_entry[edge["left"]], row_by_entry[edge["child"]]
            has_word = edge["arc"] != NONE and edge["label"] != EPSILON_TRANSITION
            word = word_by_arc[edge["arc"]] if has_word else np.uint64(0)
            for left_index in rankings[left_row, : sizes[left_row]]:
                for child_index in rankings[child_row, : sizes[child_row]]:
                    left, child = candidates[left_index], candidates[child_index]
                    score = edge["weight"] + left["score"] + child["score"]
                    is_full = sizes[row] == rankings.shape[1]
                    if is_full and score <= candidates[rankings[row, -1]]["score"]:
                        break
                    if candidate_count == len(candidates):
                        return False
                    candidate = candidates[candidate_count]
                    candidate["score"], candidate["edge"] = score, index
                    candidate["left"], candidate["child"] = left_index, child_index
                    candidate["hash"] = left["hash"] * child["scale"] + child["hash"]
                    candidate["scale"] = left["scale"] * child["scale"]
                    if word:
                        candidate["hash"] = candidate["hash"] * _HASH_BASE + word
                        candidate["scale"] *= _HASH_BASE
                    size = _insert_candidate(candidate_count, rankings[row], sizes[row], candidates)
                    if size:
                        sizes[row] = size
                        candidate_count += 1
                        has_changed = is_cyclic
    return True


@inner_kernel
def _insert_candidate(index: int, ranking: Ints, size: int, candidates: Array) -> int:
    """Return the new size of `ranking`, or 0 if it has the same yield with no lower score."""
    candidate = candidates[index]
    rank = 0
    while rank < size and candidates[ranking[rank]]["hash"] != candidate["hash"]:
        rank += 1
    if rank < size and candidates[ranking[rank]]["score"] >= candidate["score"]:
        return 0
    rank = min(rank, len(ranking) - 1)
    size = max(size, rank + 1)
    while rank > 0 and candidates[ranking[rank - 1]]["score"] < candidate["score"]:
        ranking[rank] = ranking[rank - 1]
        rank -= 1
    ranking[rank] = index
    return size


@kernel
def _trace_arcs(root: int, candidates: Array, edges: Array) -> Ints:
    reversed_arcs = [0][:0]
    stack = [root]
    while stack:
        index = stack.pop()
        if index > 0:
            candidate = candidates[index]
            arc = int(edges[candidate["edge"]]["arc"])
            if arc != NONE:
                reversed_arcs.append(arc)
            stack.append(int(candidate["left"]))
            stack.append(int(candidate["child"]))
    return np.array(reversed_arcs[::-1])
