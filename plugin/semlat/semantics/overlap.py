"""The paper's two equations, for many words and hypotheses at once."""

import numpy as np

from semlat.arrays import Floats, Ints
from semlat.jit import kernel
from semlat.semantics.sparse import SparseMatrix


@kernel
def compute_associations(primitives: SparseMatrix, lemmas: Ints) -> Floats:
    """Return the intersection over union of the primitives of each pair of `lemmas`.

    Only pairs that share a primitive take any time.
    """
    sizes = primitives.first[lemmas + 1] - primitives.first[lemmas]
    overlap = np.zeros((len(lemmas), len(lemmas)))
    # For each primitive, a linked list of the lemmas that have it.
    latest_link = np.full(len(primitives.first), -1, np.int32)
    link_row = np.empty(sizes.sum(), np.int32)
    previous_link = np.empty(sizes.sum(), np.int32)
    link_count = 0
    for row in range(len(lemmas)):
        begin = primitives.first[lemmas[row]]
        for primitive in primitives.column[begin : begin + sizes[row]]:
            link_row[link_count] = row
            previous_link[link_count] = latest_link[primitive]
            latest_link[primitive] = link_count
            link = link_count
            link_count += 1
            while link >= 0:
                overlap[row, link_row[link]] += 1
                link = previous_link[link]
        for other_row in range(row + 1):
            if overlap[row, other_row]:
                overlap[row, other_row] /= sizes[row] + sizes[other_row] - overlap[row, other_row]
                overlap[other_row, row] = overlap[row, other_row]
    return overlap


@kernel
def compute_pair_means(association: Floats, words: Ints, row_splits: Ints) -> Floats:
    """Return the mean `association` in each row of the ragged `words`; 0 below two words."""
    means = np.zeros(len(row_splits) - 1)
    for hypothesis in range(len(means)):
        begin, end = row_splits[hypothesis], row_splits[hypothesis + 1]
        total = 0.0
        for right in range(begin, end):
            for left in range(begin, right):
                total += association[words[right], words[left]]
        means[hypothesis] = total / max((end - begin) * (end - begin - 1) // 2, 1)
    return means
