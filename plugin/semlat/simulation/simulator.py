"""Simulation of a recogniser: from text to noisy phonemes, lattices and N-best lists."""

from __future__ import annotations

import copy
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from semlat.defaults import DEFAULT_DENSITY, DEFAULT_PHONE_ERROR_RATE
from semlat.errors import InputError, SemlatError, raise_error
from semlat.lattice import Lattice, n_best
from semlat.lm.ngram import load_lm
from semlat.lm.rescoring import NgramRescorer
from semlat.phonetics.channel import Channel, Phones, check_length
from semlat.phonetics.channel_file import load_channel
from semlat.phonetics.pronunciations import Pronunciations, load_pronunciations
from semlat.recognition.phonemes import check_phone_set
from semlat.simulation.decoder import Vocabulary, check_density, decode_phones
from semlat.simulation.text import verbalize_text

_MAX_WORDS_IN_WARNING = 20
_NBEST_BEAM = 30.0

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Utterance:
    """One sentence, with its reference phones (`said`) and the channel's output (`heard`).

    Its lattice is decoded on first use.
    """

    id: str
    words: list[str]
    said: list[str]
    heard: list[str]
    simulator: Simulator = field(repr=False)

    @cached_property
    def lattice(self) -> Lattice:
        return self.simulator.decode(self.heard, self.id)

    def n_best(self, n: int, lm: NgramRescorer | None = None) -> list[list[str]]:
        """Return up to `n` distinct hypotheses, ranked by the channel and by `lm` if given."""
        lattice = lm.expand(self.lattice, _NBEST_BEAM) if lm else self.lattice
        return [lattice.words(path) for path in n_best(lattice, n)]


class Simulator:
    """Converts text to phones, passes them through a noisy channel, and decodes the result.

    Args:
        pronunciations: By default, PocketSphinx's dictionary.
        channel: By default the bundled one, scaled to DEFAULT_PHONE_ERROR_RATE.
        error_rate: The phone error rate to which the channel is scaled, as a fraction.
        density: Lattice arcs per word.
        frequencies: The decoder's words and their frequencies. By default the bundled trigram's
            72,000, or all the words of `pronunciations` if that is given.
        frequency_weight: How much frequency affects pruning, from 0 (not at all) to 1.
        seed: The seed of the noise.

    Raises:
        SemlatError: If a value is out of range, or the channel lacks a phone of the lexicon.
    """

    def __init__(
        self,
        pronunciations: Pronunciations | None = None,
        channel: Channel | None = None,
        *,
        error_rate: float | None = None,
        density: float = DEFAULT_DENSITY,
        frequencies: Mapping[str, float] | None = None,
        frequency_weight: float = 1.0,
        seed: int = 0,
    ) -> None:
        check_density(density)
        if not 0 <= frequency_weight <= 1:
            raise SemlatError(f"the frequency weight must be from 0 to 1, not {frequency_weight}")
        if seed < 0:
            raise SemlatError(f"the seed must be zero or more, not {seed}")
        self.pronunciations = pronunciations or load_pronunciations()
        self.frequencies = frequencies or _load_unigram_frequencies(pronunciations)
        self.channel = self._unscaled_channel = channel or load_channel()
        check_phone_set(self.pronunciations, self.channel)
        if error_rate is not None or channel is None:
            self._set_error_rate(DEFAULT_PHONE_ERROR_RATE if error_rate is None else error_rate)
        self.density = density
        self.frequency_weight = frequency_weight
        self.seed = seed
        self.unpronounceable = Counter[str]()
        """Counts of the words dropped from the reference for lack of a pronunciation."""
        self.unlisted = Counter[str]()
        """Counts of the reference words that are outside the decoder's vocabulary."""

    def with_error_rate(self, rate: float) -> Simulator:
        """Return a copy with phone error rate `rate`, which shares the lexicon and vocabulary."""
        other = copy.copy(self)
        other.unpronounceable = Counter()
        other.unlisted = Counter()
        other._set_error_rate(rate)
        return other

    def __call__(
        self, sentence: str | Sequence[str], id: str = "utterance", index: int = 0
    ) -> Utterance:
        """Simulate written text or a sequence of spoken words. `index` and the seed fix the
        noise.

        Raises:
            InputError: If the sentence has too many phones.
        """
        rng = np.random.default_rng([self.seed, index])
        if isinstance(sentence, str):
            sentence = verbalize_text(sentence, self.pronunciations.listed)
        words = []
        reference_phones = list[str]()
        for word in sentence:
            if alternatives := self.pronunciations(word):
                words.append(word)
                reference_phones += alternatives[rng.integers(len(alternatives))]
                check_length(reference_phones)
            else:
                self.unpronounceable[word] += 1
        observed_phones = self.channel.transmit(reference_phones, rng)
        check_length(observed_phones)
        self.unlisted.update(word for word in words if word.lower() not in self.frequencies)
        return Utterance(id, words, reference_phones, observed_phones, self)

    def simulate(
        self,
        lines: Iterable[str],
        name: str = "utterance",
        on_error: Callable[[InputError], None] = raise_error,
    ) -> Iterator[Utterance]:
        """Yield an utterance for each line with a pronounceable word, with ids from `name-0001`."""
        index = 0
        for line_number, line in enumerate(lines, 1):
            try:
                utterance = self(line, f"{name}-{index + 1:04}", index)
            except InputError as error:
                on_error(InputError(error.cause, line=line_number))
                continue
            if utterance.words:
                index += 1
                yield utterance

    def decode(self, heard: str | Phones, id: str = "utterance") -> Lattice:
        """Return the lattice of the phones `heard`, whether simulated or from a real recogniser."""
        return decode_phones(heard, self.vocabulary, self.channel, self.density, id)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary.build(
            self.pronunciations, self.frequencies, self.channel, self.frequency_weight
        )

    def warn_of_oov_words(self, decoded: bool = True) -> None:
        """Log the unpronounceable words and, if `decoded`, those outside the vocabulary."""
        _warn_of_words("could not be pronounced, and were left out", self.unpronounceable)
        if decoded:
            _warn_of_words("were said, but are not in the decoder's vocabulary", self.unlisted)

    def _set_error_rate(self, rate: float) -> None:
        speech = self.pronunciations.sample_speech(self.frequencies)
        self.channel = self._unscaled_channel.with_error_rate(rate, speech)


def _load_unigram_frequencies(pronunciations: Pronunciations | None) -> dict[str, float]:
    """Return the bundled trigram's unigrams; other words of `pronunciations` get the median."""
    english = load_lm().compute_unigram_probabilities()
    if pronunciations is None:
        return english
    median_frequency = float(
        np.median([english[word] for word in pronunciations.listed if word in english] or [1.0])
    )
    return {word: english.get(word, median_frequency) for word in pronunciations.listed}


def _warn_of_words(reason: str, words: Counter[str]) -> None:
    if words:
        word_list = ", ".join(word[:40] for word, _ in words.most_common(_MAX_WORDS_IN_WARNING))
        suffix = ", ..." * (len(words) > _MAX_WORDS_IN_WARNING)
        logger.warning("%d of the words %s: %s%s", words.total(), reason, word_list, suffix)
