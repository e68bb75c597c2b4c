"""Writing HTK's Standard Lattice Format, with words on links or by either node convention."""

import re
from typing import Literal

import numpy as np

from semlat.arrays import Ints
from semlat.formats.column_writer import (
    format_floats,
    format_integers,
    format_lines,
    format_words,
)
from semlat.formats.conventions import is_acoustic_only, split_acoustic_scores
from semlat.formats.slf import POCKETSPHINX_COMMENT
from semlat.lattice import ACOUSTIC, EPSILON, WORDS, Lattice

Placement = Literal["links", "end-nodes", "start-nodes"]

_NEEDS_ESCAPE = re.compile(r"""^['"]|[\\\s]""")


def format_slf(lattice: Lattice, placement: Placement = "links") -> bytes:
    """Return `lattice` as SLF, with header scales that preserve the ranking of its paths.

    `l=` is the weighted sum of all scores except the acoustic score and the word penalty.
    """
    is_pocketsphinx = placement == "start-nodes"
    format_word = str if is_pocketsphinx else _escape_word
    words = ["!NULL", *map(format_word, lattice.vocabulary[1:])]
    acoustic_scores, lm_scores = split_acoustic_scores(lattice)
    source, target, label = lattice.source, lattice.target, lattice.label
    states: Ints = np.arange(lattice.num_states)
    if placement != "links":
        if is_pocketsphinx:
            source, target, states, label = _move_words_to_nodes(
                source, target, label, lattice.num_states
            )
        else:
            target, source, states, label = _move_words_to_nodes(
                target, source, label, lattice.num_states
            )
        padding = (0, len(source) - lattice.num_arcs)
        acoustic_scores = np.pad(acoustic_scores, padding)
        lm_scores = np.pad(lm_scores, padding)

    nodes = [("I=", format_integers(np.arange(len(states))))]
    if lattice.times is not None:
        nodes.append(("\tt=", format_floats(lattice.times[states])))
    ends = {"J=": np.arange(len(source)), "\tS=": source, "\tE=": target}
    links = [(name, format_integers(values)) for name, values in ends.items()]
    (links if placement == "links" else nodes).append(("\tW=", format_words(words, label)))
    if ACOUSTIC in lattice.scores:
        links.append(("\ta=", format_floats(acoustic_scores, digits=12)))
    if not is_acoustic_only(lattice):
        links.append(("\tl=", format_floats(lm_scores, digits=12)))

    acoustic_weight = lattice.weights.get(ACOUSTIC, 1.0)
    lm_scale = 1 / acoustic_weight if acoustic_weight > 0 else 1.0
    header = [
        *[POCKETSPHINX_COMMENT] * is_pocketsphinx,
        "VERSION=1.0",
        f"UTTERANCE={_escape_word(lattice.id)}",
        f"lmscale={lm_scale:.12g} acscale={acoustic_weight * lm_scale:.12g}",
        f"wdpenalty={lattice.weights[WORDS] * lm_scale:.12g}",
        f"start=0 end={lattice.num_states - 1}",
        f"N={len(states)} L={len(source)}\n",
    ]
    return "\n".join(header).encode() + format_lines(*nodes) + format_lines(*links)


def _move_words_to_nodes(
    word_end: Ints, other_end: Ints, label: Ints, num_states: int
) -> tuple[Ints, Ints, Ints, Ints]:
    """Move each arc's word to its `word_end`. Return both ends, and node states and labels.

    A state whose arcs have different words gets a node per word, and an epsilon link to it.
    """
    pairs, pair_of_arc = np.unique(word_end.astype(np.int64) << 32 | label, return_inverse=True)
    state, word = pairs >> 32, pairs & 0xFFFFFFFF
    has_several_words = np.bincount(state)[state] > 1
    node = np.where(has_several_words, num_states + np.cumsum(has_several_words) - 1, state)
    node_label = np.full(num_states + np.count_nonzero(has_several_words), EPSILON)
    node_label[node] = word
    return (
        np.append(node[pair_of_arc], state[has_several_words]),
        np.append(other_end, node[has_several_words]),
        np.append(np.arange(num_states), state[has_several_words]),
        node_label,
    )


def _escape_word(word: str) -> str:
    return _NEEDS_ESCAPE.sub(r"\\\g<0>", word)
