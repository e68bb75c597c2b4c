"""Back-off n-gram models: loading them, and applying them to lattices exactly."""

from __future__ import annotations

import importlib.util
import math
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from semlat.arrays import Array, Floats, Ints, pack_words, unpack_words
from semlat.cache import load_or_build_arrays
from semlat.defaults import DEFAULT_ENCODING
from semlat.errors import InputError, SemlatError, check_type
from semlat.files import PathLike, open_input, wrap_text_stream
from semlat.formats import sphinx_lm
from semlat.formats.arpa import read_arpa
from semlat.formats.ngrams import Ngrams
from semlat.lattice import LM, Lattice, Result, from_hypotheses
from semlat.lattice.limits import retry_with_smaller_beam
from semlat.lattice.paths import compute_backward_scores, select_arcs_within_beam, trace_best_path
from semlat.lattice.retokenization import retokenize_lattice
from semlat.lattice.segmentation import SegmentationIndex, has_unspaced_script, split_units
from semlat.lattice.symbols import (
    SENTENCE_END,
    SENTENCE_START,
    is_special_symbol,
    normalize_word,
    strip_punctuation,
)
from semlat.lm.trie import (
    ROOT,
    SKIP,
    UNKNOWN,
    Arcs,
    Trie,
    TrieContext,
    advance_history,
    build_trie,
    compose_with_lattice,
    estimate_arc_totals,
)

BUNDLED_LM = "pocketsphinx"
MAX_EXPANDED_ARCS = 4_000_000

_BUNDLED_SIZE = (72_547, 3_793_714)
_UNKNOWN_WORD = "<unk>"
_IMPOSSIBLE_LOGPROB = -90 * math.log(10)
_ESTIMATE_MARGIN = 4.0
"""Added to the beam, to allow for the error of the look-ahead estimate."""

_Composition = tuple[Ints, Floats, Ints]


class NgramModel:
    """A back-off n-gram model, as `load_lm` returns it.

    Threads can share a model. The bundled one pickles by reference, and others by value.
    """

    def __init__(self, name: str, vocabulary: Sequence[str], trie: Trie) -> None:
        self.name = name
        self.vocabulary = vocabulary
        self.trie = trie
        self._ids = dict(zip(vocabulary, range(len(vocabulary)), strict=True))
        unigrams = self._unigrams = trie.logprob[1 : len(vocabulary) + 1]
        all_words = "\n".join(vocabulary)
        if normalize_word(all_words) != all_words:
            # Of spellings that differ only in case, the likeliest stands for those not listed.
            normalized = {
                normalize_word(vocabulary[word]): word for word in np.argsort(unigrams).tolist()
            }
            self._ids = normalized | self._ids
        self._unknown_id = self._ids.get(_UNKNOWN_WORD, UNKNOWN)
        min_logprob = float(unigrams.min(where=unigrams > _IMPOSSIBLE_LOGPROB, initial=0.0))
        context = TrieContext(ROOT, self._ids.get(SENTENCE_END, SKIP), min_logprob - math.log(100))
        start, _ = advance_history(trie, context, ROOT, self._ids.get(SENTENCE_START, SKIP))
        self.context = context._replace(start=start)

    def __reduce__(self) -> tuple[Any, ...]:
        if self.name == BUNDLED_LM and self.is_bundled:
            return load_lm, ()
        return NgramModel, (self.name, self.vocabulary, self.trie)

    @property
    def is_bundled(self) -> bool:
        """Whether this is PocketSphinx's trigram, which is identified by its size."""
        return (len(self.vocabulary), len(self.trie.word)) == _BUNDLED_SIZE

    def find_oov_words(self, words: Sequence[str]) -> list[str]:
        """Return the lexical `words` that the model lacks in any case or segmentation."""
        return [word for word in self._find_unlisted(words) if not self._can_resegment(word)]

    @cached_property
    def _segmentation_index(self) -> SegmentationIndex:
        return SegmentationIndex(self.vocabulary)

    def _can_resegment(self, word: str) -> bool:
        return has_unspaced_script(word) and all(
            self._segmentation_index.has_unit(unit) or not self._find_unlisted([unit])
            for unit in split_units(word)
        )

    def _needs_resegmentation(self, words: Sequence[str]) -> bool:
        """Whether `words` are in an unspaced script, and are not the model's own words.

        Input of single characters is taken to be unsegmented, even if the model lists them all.
        """
        if not (has_unspaced_script("".join(words)) and self._segmentation_index):
            return False
        unspaced_words = list(filter(has_unspaced_script, words))
        if any(len(split_units(word)) > 1 for word in unspaced_words):
            return bool(self._find_unlisted(unspaced_words))
        return True

    def _resegment(self, lattice: Lattice) -> tuple[Lattice, Ints]:
        """Copy each path for every segmentation. Also returns the model's word id for each arc."""
        retokenization = retokenize_lattice(
            lattice, lambda word: [tuple(split_units(word)) or ("",)], self._segmentation_index
        )
        segmented = retokenization.lattice
        word_ids = self.get_word_ids(segmented.vocabulary)
        # Several <unk> can be likelier than the one rare word whose characters they would replace.
        is_unspaced = np.array([*map(has_unspaced_script, segmented.vocabulary)])
        word_ids[is_unspaced & (word_ids == self._unknown_id)] = UNKNOWN
        restored = replace(
            segmented, vocabulary=lattice.vocabulary, label=retokenization.input_label
        )
        return restored, word_ids[segmented.label]

    def _find_unlisted(self, words: Sequence[str]) -> list[str]:
        unlisted = (word for word in words if word not in self._ids and not is_special_symbol(word))
        return [word for word in unlisted if self._find_fallback_id(word) == self._unknown_id]

    def get_word_ids(self, words: Sequence[str]) -> Ints:
        """Return each word's id. An unknown word is `<unk>`, and a symbol like `[noise]` SKIP."""
        ids = self._ids
        return np.array(
            [ids[word] if word in ids else self._find_fallback_id(word) for word in words], np.int64
        )

    def _find_fallback_id(self, word: str) -> int:
        normalized = normalize_word(word)
        if normalized in self._ids:
            return self._ids[normalized]
        stripped = strip_punctuation(normalized)
        if is_special_symbol(stripped) or is_special_symbol(word):
            return self._unknown_id if normalized == _UNKNOWN_WORD else SKIP
        return self._ids.get(stripped, self._unknown_id)

    def compute_unigram_probabilities(self) -> dict[str, float]:
        """Return the probability of each normalized word, without special symbols."""
        probabilities: dict[str, float] = defaultdict(float)
        for word, logprob in zip(self.vocabulary, self._unigrams.tolist(), strict=True):
            if not is_special_symbol(word):
                probabilities[normalize_word(word)] += math.exp(logprob)
        return probabilities

    def score_sentence(self, words: Sequence[str]) -> float:
        """Return the natural log probability of `words` between `<s>` and `</s>`.

        Text of an unspaced script that is not in the model's words gets its best segmentation.
        """
        if self._needs_resegmentation(words):
            return Result.from_best_path(self.apply(from_hypotheses("", [words], {}))).scores[LM]
        history = self.context.start
        total = 0.0
        for word in (*self.get_word_ids(words).tolist(), self.context.end_word):
            history, logprob = advance_history(self.trie, self.context, history, word)
            total += logprob
        return total

    def apply(self, lattice: Lattice, column: str = LM, beam: float = math.inf) -> Lattice:
        """Split states by history, and add each word's exact log probability as a column.

        Paths more than `beam` below the best are dropped as it goes, judged by a look-ahead.
        With no beam, every path is kept. A lattice that would pass MAX_EXPANDED_ARCS gets a
        narrower beam, and a warning. Text of an unspaced script that is not in the model's words
        keeps its labels, and gets one path for each segmentation.

        Args:
            lattice: The lattice to expand.
            column: The column to add or replace. Its weight defaults to 1.
            beam: The pruning beam, in units of the weighted total.
        """
        weight = lattice.weights.get(column, 1.0)
        # A negative weight takes out the decoder's own model, whose segmentation the lattice has.
        if weight >= 0 and self._needs_resegmentation(lattice.vocabulary):
            lattice, word = self._resegment(lattice)
        else:
            word = self.get_word_ids(lattice.vocabulary)[lattice.label]
        base = lattice.with_weights({column: 0.0}).totals
        arcs = Arcs(lattice.first_arc, lattice.target, word, base)
        (new_arcs, logprobs, states), reduced_beam = self._compose(
            lattice, arcs, float(weight), beam
        )
        old_arc, source, target = new_arcs.T
        totals = base[old_arc] + weight * logprobs
        retained_arcs, source, target, retained_states = select_arcs_within_beam(
            source, target, totals, len(states), beam
        )
        expanded = lattice.derive(
            old_arc[retained_arcs], source, target, states[retained_states]
        ).with_pruning_beam(reduced_beam)
        return expanded.with_scores({column: logprobs[retained_arcs]}, {column: weight})

    def _compose(
        self, lattice: Lattice, arcs: Arcs, weight: float, beam: float
    ) -> tuple[_Composition, float | None]:
        arguments = (self.trie, self.context, arcs, weight)
        estimate = estimate_arc_totals(*arguments)
        backward_scores = compute_backward_scores(lattice, estimate)
        is_protected = np.zeros(lattice.num_arcs, bool)  # guarantees that one path survives
        is_protected[trace_best_path(lattice, estimate, backward_scores)] = True
        capacity = min(4 * lattice.num_arcs + 1000, MAX_EXPANDED_ARCS)

        def try_beam(search_beam: float) -> _Composition | None:
            nonlocal capacity
            while True:
                composition = compose_with_lattice(
                    *arguments, backward_scores, is_protected, search_beam, capacity
                )
                if len(composition[0]):
                    return composition
                if capacity == MAX_EXPANDED_ARCS:
                    return None
                capacity = min(8 * capacity, MAX_EXPANDED_ARCS)

        return retry_with_smaller_beam(try_beam, beam + _ESTIMATE_MARGIN, lattice.id)


def load_lm(source: PathLike = BUNDLED_LM, encoding: str = DEFAULT_ENCODING) -> NgramModel:
    """Load an n-gram model. The first load compiles it into the cache, and later ones map it.

    Args:
        source: An ARPA file, a PocketSphinx `.lm.bin`, or "pocketsphinx" for the bundled trigram.
        encoding: The text encoding of an ARPA file.

    Raises:
        InputError: If the file is missing or malformed.
    """
    check_type(source, str | os.PathLike, "source")
    path = locate_model(source)

    def compile_model() -> dict[str, Array]:
        ngrams = read_ngrams(source, encoding)
        try:
            trie = build_trie(ngrams)
        except InputError as error:
            raise error.add_location(path) from None
        return {"vocabulary": pack_words(ngrams.vocabulary), **trie._asdict()}

    arrays = load_or_build_arrays(path, f"trie 1 {encoding}", compile_model)
    trie = Trie(*(arrays[name] for name in Trie._fields))
    return NgramModel(str(source), unpack_words(arrays["vocabulary"]), trie)


def read_ngrams(source: PathLike, encoding: str = DEFAULT_ENCODING) -> Ngrams:
    with open_input(locate_model(source)) as stream:
        if stream.peek(len(sphinx_lm.MAGIC)).startswith(sphinx_lm.MAGIC):
            return sphinx_lm.read_sphinx_lm(stream)
        return read_arpa(wrap_text_stream(stream, encoding))


def locate_model(source: PathLike) -> Path:
    if source != BUNDLED_LM:
        return Path(source)
    # Importing the package would load the decoder and an audio library.
    package = importlib.util.find_spec("pocketsphinx")
    if package is None or package.origin is None:
        raise SemlatError("the bundled trigram needs `pip install pocketsphinx`; or pass --lm FILE")
    return Path(package.origin).parent / "model" / "en-us" / "en-us.lm.bin"
