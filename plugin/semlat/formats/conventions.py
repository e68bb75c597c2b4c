"""How the toolkits' scores map to columns and weights, in both directions."""

import numpy as np

from semlat.arrays import Floats
from semlat.lattice import ACOUSTIC, GRAMMAR, LM, WORDS, Lattice

DEFAULT_LM_WEIGHT = 10.0
"""Kaldi's default LMWT, for files that declare no scales."""

POCKETSPHINX_WEIGHTS = {ACOUSTIC: 1 / 7.5, WORDS: -1.5}
"""Tuned for the bundled trigram, with a lower WER than the decoder's defaults of 9.5 and 0.07."""

CHARACTER_WEIGHTS = {ACOUSTIC: 1.0, LM: 0.25, WORDS: 2.0}
PIECE_WEIGHTS = {ACOUSTIC: 1.0, LM: 0.1, WORDS: 1.0}
"""For CTC models with the bundled trigram. A word-piece model has a stronger implicit LM."""


def drop_zero_lm_column(lattice: Lattice) -> Lattice:
    """Drop an all-zero LM column, which in a format with fixed fields means no LM scores."""
    scores = {name: column for name, column in lattice.scores.items() if name != LM or column.any()}
    return lattice.with_fields(scores=scores)


def is_acoustic_only(lattice: Lattice) -> bool:
    """Return whether the lattice has acoustic scores but neither LM nor grammar scores."""
    return ACOUSTIC in lattice.scores and not lattice.scores.keys() & {LM, GRAMMAR}


def split_acoustic_scores(lattice: Lattice) -> tuple[Floats, Floats]:
    """Return per arc the unscaled acoustic score, and the weighted sum of the other scores.

    The sum excludes the word penalty. Missing acoustic scores are zeros.
    """
    acoustic = lattice.scores.get(ACOUSTIC, np.zeros(lattice.num_arcs))
    return acoustic, lattice.with_weights({ACOUSTIC: 0.0, WORDS: 0.0}).totals
