"""Word times and word confidences."""

from dataclasses import dataclass

import numpy as np

from semlat.arrays import Floats, Ints
from semlat.errors import check_type
from semlat.lattice.core import EPSILON, Lattice
from semlat.lattice.paths import compute_expected_prefix_sums, posteriors
from semlat.lattice.ranks import RANK
from semlat.lattice.symbols import is_silence, normalize_word, strip_punctuation

_SECONDS_PER_WORD = 0.35
_SPAN_PADDING_SECONDS = 0.15


@dataclass(frozen=True)
class Word:
    """A recognised word, with a `confidence` from 0 to 1."""

    word: str
    start: float | None
    """Seconds from the start of the utterance; None if the lattice has no times."""
    end: float | None
    confidence: float


def estimate_arc_spans(lattice: Lattice, posterior: Floats) -> tuple[Floats, Floats]:
    """Estimate each arc's start and end in seconds, to tell competitors from neighbours.

    Without times, the number of words before an arc is used. Then, and where arcs are
    frames, spans are widened, since paths disagree about where the same word lies.
    """
    times = lattice.times
    if times is None:
        is_word = np.array([bool(strip_punctuation(word)) for word in lattice.vocabulary])
        times = _SECONDS_PER_WORD * compute_expected_prefix_sums(
            lattice, is_word[lattice.label], posterior
        )
    start, end = times[lattice.source], times[lattice.target]
    if lattice.times is None:
        return start - _SECONDS_PER_WORD, end + _SECONDS_PER_WORD
    if lattice.frame_arcs:
        return start - _SPAN_PADDING_SECONDS, end + _SPAN_PADDING_SECONDS
    return start, end


def timed_words(lattice: Lattice, path: Ints) -> list[Word]:
    """Return the words of `path` (arc indices) with times and confidences, without silences.

    A word's confidence is the posterior of all arcs that have that word at its midpoint,
    in any case and with any punctuation.
    """
    check_type(lattice, Lattice, "lattice")
    posterior = posteriors(lattice.with_weights({RANK: 0.0}))  # the rank prior is not evidence
    span_start, span_end = estimate_arc_spans(lattice, posterior)
    normalized_labels = _normalize_labels(lattice)
    by_label = np.argsort(normalized_labels, kind="stable")
    row_splits = np.searchsorted(
        normalized_labels[by_label], np.arange(len(lattice.vocabulary) + 1)
    )
    middle = (span_start + span_end) / 2
    word_arcs = path[lattice.label[path] != EPSILON]
    words = []
    for arc, (start, end) in zip(
        word_arcs.tolist(), _get_word_times(lattice, word_arcs), strict=True
    ):
        label = normalized_labels[arc]
        spelling = lattice.vocabulary[lattice.label[arc]]
        if is_silence(spelling):
            continue
        supporting_arcs = by_label[row_splits[label] : row_splits[label + 1]]
        supporting_arcs = supporting_arcs[
            (span_start[supporting_arcs] <= middle[arc])
            & (middle[arc] <= span_end[supporting_arcs])
        ]
        repeats = word_arcs[(normalized_labels[word_arcs] == label) & (word_arcs != arc)]
        for repeat in repeats:  # an arc supports only the nearest occurrence of its word
            supporting_arcs = supporting_arcs[
                abs(middle[supporting_arcs] - middle[arc])
                <= abs(middle[supporting_arcs] - middle[repeat])
            ]
        confidence = min(1.0, float(posterior[supporting_arcs].sum()))
        words.append(Word(spelling, start, end, confidence))
    return words


def _normalize_labels(lattice: Lattice) -> Ints:
    """Return a label for each arc, shared by words that differ only in case or punctuation."""
    labels: dict[str, int] = {}
    keys = (strip_punctuation(normalize_word(word)) or word for word in lattice.vocabulary)
    return np.array([labels.setdefault(key, len(labels)) for key in keys])[lattice.label]


def _get_word_times(lattice: Lattice, word_arcs: Ints) -> list[tuple[float | None, float | None]]:
    if lattice.times is None:
        return [(None, None)] * len(word_arcs)
    starts = lattice.times[lattice.source[word_arcs]]
    ends = lattice.times[lattice.target[word_arcs]]
    if lattice.frame_arcs:
        ends = np.append(starts, lattice.times[-1])[1:]
    return list(zip(starts.tolist(), ends.tolist(), strict=True))
