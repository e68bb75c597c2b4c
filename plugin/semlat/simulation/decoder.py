"""Decoding a noisy phoneme string to a word lattice.

The decoder receives only the observed phones, so a lattice cannot leak the reference.
"""

import math
import zlib
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from semlat.arrays import Bools, Floats, Ints
from semlat.defaults import DEFAULT_DENSITY
from semlat.errors import InputError, SemlatError
from semlat.formats.conventions import DEFAULT_LM_WEIGHT
from semlat.jit import kernel
from semlat.lattice import ACOUSTIC, END, Graph, Lattice, build_lattice, from_hypotheses
from semlat.lattice.symbols import is_special_symbol
from semlat.phonetics.alignment import Strings
from semlat.phonetics.channel import Channel, Phones
from semlat.phonetics.pronunciations import Pronunciations
from semlat.recognition.phonemes import SECONDS_PER_PHONE, check_phone_set
from semlat.simulation.tree import UNEXPLAINED, Matches, Tree, build_tree, match_words

MAX_DENSITY = 200.0
MAX_PHONES_TIMES_DENSITY = 200_000
"""At this size and a high error rate, the matches take about a gigabyte."""

_BASE_BEAM = 6.5
_BEAM_PER_DOUBLING = 1.0
_FLAT_PRIOR = -6.0
"""A word's log prior at `frequency_weight` 0. A higher one would favour splitting long words."""
_MIN_RELATIVE_SCORE = -25.0


class Vocabulary(NamedTuple):
    """The words that a decoder can give, and their tree."""

    words: list[str]
    tree: Tree

    @classmethod
    def build(
        cls,
        pronunciations: Pronunciations,
        frequencies: Mapping[str, float],
        channel: Channel,
        frequency_weight: float = 1.0,
    ) -> "Vocabulary":
        """Build from the pronounceable words of `frequencies`.

        `frequency_weight`, in [0, 1], scales the unigram prior that guides pruning.
        """
        check_phone_set(pronunciations, channel)
        alternatives = {
            word: pronunciations(word) for word in frequencies if not is_special_symbol(word)
        }
        if not (words := [word for word in alternatives if alternatives[word]]):
            raise SemlatError("none of the vocabulary's words can be pronounced")
        if not all(0 < frequencies[word] < math.inf for word in words):
            raise SemlatError("each word of the vocabulary needs a frequency above 0")
        entries = sorted(
            (phones, word_id) for word_id, word in enumerate(words) for phones in alternatives[word]
        )
        word_ids = [word_id for _, word_id in entries]
        word_frequencies = np.array([frequencies[word] for word in words])
        phone_strings = Strings.from_sequences([phones for phones, _ in entries], channel.phone_ids)
        prior = (
            frequency_weight * (np.log(word_frequencies / word_frequencies.sum()) - _FLAT_PRIOR)
            + _FLAT_PRIOR
        )
        return cls(words, build_tree(phone_strings, word_ids, prior[word_ids]))


def decode_phones(
    observed_phones: str | Phones,
    vocabulary: Vocabulary,
    channel: Channel,
    density: float = DEFAULT_DENSITY,
    id: str = "utterance",
) -> Lattice:
    """Return a lattice with about `density` arcs per word of its best path.

    The `acoustic` column is the channel's log probability times Kaldi's default LM weight, which is
    then correct in every format. There is no `lm` column. No phones give an empty transcript.

    Raises:
        InputError: If a phone is unknown, or phones times `density` exceeds the limit.
    """
    check_density(density)
    phones = channel.encode(observed_phones)
    if len(phones) * density > MAX_PHONES_TIMES_DENSITY:
        limit = f"{MAX_PHONES_TIMES_DENSITY / density:,.0f} phonemes"
        raise InputError(f"at this density an utterance is limited to {limit}", utterance=id)
    if not len(phones):
        return from_hypotheses(id, [[]], {ACOUSTIC: [0.0]})
    beam = _BASE_BEAM + _BEAM_PER_DOUBLING * math.log2(density)
    matches = match_words(vocabulary.tree, channel.logprob, phones, beam)
    retained_indices = np.flatnonzero(
        _select_matches(matches, len(phones), len(vocabulary.words), float(density))
    )
    # Shuffle, since the search emits matches in the lexical order of their pronunciations.
    retained_indices = np.random.default_rng(zlib.crc32(phones.tobytes())).permutation(
        retained_indices
    )
    begin, end = matches.begin[retained_indices], matches.end[retained_indices]
    used_word_ids, label = np.unique(matches.word[retained_indices], return_inverse=True)
    graph = Graph(
        start=0,
        source=begin,
        target=np.where(end == len(phones), END, end),
        label=label,
        vocabulary=[
            "" if word_id == UNEXPLAINED else vocabulary.words[word_id] for word_id in used_word_ids
        ],
        scores={ACOUSTIC: matches.acoustic[retained_indices] * DEFAULT_LM_WEIGHT},
        arc_times=(begin * SECONDS_PER_PHONE, end * SECONDS_PER_PHONE),
    )
    return build_lattice(id, graph, {ACOUSTIC: 1 / DEFAULT_LM_WEIGHT})


def check_density(density: float) -> None:
    if not 1 <= density <= MAX_DENSITY:
        raise SemlatError(
            f"the density must be from 1 to {MAX_DENSITY:g} arcs a word, got {density}"
        )


@kernel
def _select_matches(matches: Matches, length: int, num_words: int, density: float) -> Bools:
    """Select matches by their best path's score, with the arcs that connect them to the lattice.

    A match that overlaps a selected match of the same word is skipped, as it adds no new sentence.
    """
    begin = matches.begin
    end = matches.end
    word = matches.word
    total = matches.acoustic + matches.prior
    forward_scores, best_incoming = _compute_best_paths(begin, end, total, length, 1)
    backward_scores, best_outgoing = _compute_best_paths(end, begin, total, length, -1)
    relative_scores = forward_scores[begin] + total + backward_scores[end] - forward_scores[length]
    candidates = np.flatnonzero((relative_scores > _MIN_RELATIVE_SCORE) & (word != UNEXPLAINED))

    is_retained = np.zeros(len(word), np.bool_)
    is_connected = np.zeros(length + 1, np.bool_)
    last_match_by_word = np.full(num_words + 1, -1)
    previous_match = np.full(len(word), -1)
    is_connected[0] = is_connected[length] = True
    count = 0
    target_count = 1
    for candidate in np.append(
        best_incoming[length],
        candidates[np.argsort(-relative_scores[candidates], kind="mergesort")],
    ):
        if count >= target_count:
            break
        other = last_match_by_word[word[candidate]]
        while other >= 0 and not (begin[other] < end[candidate] and begin[candidate] < end[other]):
            other = previous_match[other]
        if other >= 0:
            continue
        path = [candidate]
        while not is_connected[end[path[-1]]]:
            path.append(best_outgoing[end[path[-1]]])
        path.reverse()
        while not is_connected[begin[path[-1]]]:
            path.append(best_incoming[begin[path[-1]]])
        for arc in path:
            is_retained[arc] = is_connected[begin[arc]] = is_connected[end[arc]] = True
            previous_match[arc] = last_match_by_word[word[arc]]
            last_match_by_word[word[arc]] = arc
        target_count = target_count if count else round(density * len(path))
        count += len(path)
    return is_retained


@kernel
def _compute_best_paths(
    source: Ints, target: Ints, total: Floats, length: int, direction: int
) -> tuple[Floats, Ints]:
    """Return the best score from one end to each position, and that path's last match."""
    best = np.full(length + 1, -np.inf)
    best_arc = np.zeros(length + 1, np.int64)
    best[0 if direction > 0 else length] = 0.0
    for arc in np.arange(len(total))[::direction]:
        if best[source[arc]] + total[arc] > best[target[arc]]:
            best[target[arc]] = best[source[arc]] + total[arc]
            best_arc[target[arc]] = arc
    return best, best_arc
