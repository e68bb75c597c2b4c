"""Applying a grammar with no free text to audio, with PocketSphinx."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from semlat.arrays import Floats
from semlat.errors import SemlatError
from semlat.formats.ngrams import Ngrams
from semlat.frontends.sphinx import SphinxRecogniser
from semlat.frontends.sphinx_grammar import FRAME_SHIFT, SphinxAlignment, SphinxGrammarSearch
from semlat.grammar.grammar import Grammar
from semlat.grammar.language import Language
from semlat.grammar.model import Errors
from semlat.lattice import Lattice, Result, n_best
from semlat.lattice.symbols import normalize_word
from semlat.lm.estimation import estimate_ngrams
from semlat.lm.ngram import load_lm
from semlat.phonetics.pronunciations import load_pronunciations
from semlat.recognition.acceptance import build_result, decide_acceptance
from semlat.recognition.base import BaseRecogniser
from semlat.recognition.comparison import COMPETITOR_BEAM, Comparison, FrameLosses
from semlat.recognition.lattice_search import LatticeSearch
from semlat.recognition.options import GrammarOptions
from semlat.recognition.reranking import ApplySources, Ranking, rank_sentences
from semlat.search.parser import Parse
from semlat.workspaces import WorkspacePool

_ACOUSTIC_SCALE = 1 / 9.5
"""PocketSphinx's own balance of acoustic and language model scores."""
_MAX_LATTICE_SENTENCES = 2
_SAMPLED_SENTENCE_COUNT = 4000
_FILLER_WORD_COUNT = 1500
_SENTENCES_PER_FILLER_SENTENCE = 10
_FILLER_SENTENCE_LENGTH = 8


class _Candidate(NamedTuple):
    alignment: SphinxAlignment
    parse: Parse

    @property
    def score(self) -> float:
        return _ACOUSTIC_SCALE * float(self.alignment.frame_scores.sum()) + self.parse.score


class SphinxCommandRecogniser(BaseRecogniser):
    """A general trigram prunes the rare words that commands are made of, so the grammar has a
    search of its own. Its sentence and the general hypothesis are then aligned with the audio under
    the same conditions, which makes their acoustic scores comparable."""

    def __init__(
        self,
        grammar: Grammar,
        options: GrammarOptions,
        searches: WorkspacePool[SphinxGrammarSearch] | None = None,
    ) -> None:
        super().__init__(grammar, options)
        self._lattice_search = LatticeSearch(self.parser, options.search)
        self._searches = searches or WorkspacePool(create_grammar_search)

    def __call__(
        self,
        samples: Floats,
        lattice: Lattice,
        transcript: Lattice,
        apply_sources: ApplySources | None = None,
    ) -> Lattice:
        """Return the accepted sentence, or else `transcript`, rejected.

        Args:
            samples: Mono audio at 16 kHz.
            lattice: The general pass's lattice, with acoustic scores only.
            transcript: That lattice after rescoring. Its best path is the hypothesis.
            apply_sources: Rescores the grammar's best sentences.
        """
        hypothesis = Result.from_best_path(transcript)
        if not (compared := self.compare(samples, lattice, hypothesis, apply_sources)):
            return replace(
                transcript, understanding=self._reject_unmatched(hypothesis.spoken_words)
            )
        comparison, score, ranking = compared
        understanding = decide_acceptance(comparison, self.grammar, "sphinx", self.options)
        if not understanding.in_grammar:
            return replace(transcript, understanding=understanding)
        words = [replace(x, confidence=understanding.confidence) for x in comparison.sentence]
        return ranking.add_columns(build_result(lattice.id, words, score, understanding)).lattice

    def compare(
        self,
        samples: Floats,
        lattice: Lattice,
        hypothesis: Result,
        apply_sources: ApplySources | None = None,
    ) -> tuple[Comparison, float, Ranking] | None:
        """Gather the evidence, the sentence's score and the ranking. None if there is none."""
        if not hypothesis.spoken_words:
            return None
        with self._searches.acquire() as search:
            all_candidates = list(self.unrestricted._iterate_candidates(search, samples, lattice))
            candidates = [
                _Candidate(alignment, parse)
                for alignment, unrestricted_parse in all_candidates
                if (parse := self.parser.find_best_parse(unrestricted_parse.words))
            ]
            words = [normalize_word(word) for word in hypothesis.spoken_words]
            known = next((x.alignment for x in all_candidates if x.parse.words == words), None)
            reference = known or (candidates and search.align(samples, words))
        if not (candidates and reference):
            return None
        sentences = [candidate.parse.words for candidate in candidates]
        ranking = rank_sentences(
            lattice.id, sentences, [x.score for x in candidates], apply_sources
        )
        best = candidates[ranking.order[0]]
        hypothesis_words = [
            replace(word, confidence=original.confidence)
            for word, original in zip(reference.words, hypothesis.words, strict=True)
        ]
        losses = _ACOUSTIC_SCALE * (reference.frame_scores - best.alignment.frame_scores)
        comparison = Comparison(
            hypothesis_words,
            best.alignment.words,
            best.parse,
            FrameLosses(hypothesis_words, best.alignment.words, losses, FRAME_SHIFT),
            ranking.list_competitors([candidate.parse for candidate in candidates]),
            target_loss=max(x.score for x in all_candidates) - max(x.score for x in candidates),
            noise=_measure_misfit(best.alignment),
        )
        return comparison, best.score, ranking

    def _get_factory(self) -> Callable[[Grammar], Self]:
        return partial(type(self), options=self.options, searches=self._searches)

    def _restrict_grammar(self, target: str) -> Grammar:
        return self.grammar.overlay_target(target)  # it only filters the unrestricted sentences

    def _iterate_candidates(
        self, search: SphinxGrammarSearch, samples: Floats, lattice: Lattice
    ) -> Iterator[_Candidate]:
        """The grammar's own best sentence, and its best sentences in the general lattice."""
        alignments: dict[tuple[str, ...], SphinxAlignment | None] = {}
        sentences = self._list_sentences(lattice)
        if automaton := self._lattice_search.automaton:
            if alignment := search.search(samples, automaton, self.grammar.network.words):
                alignments[tuple(word.word for word in alignment.words)] = alignment
        else:
            with self._guided_passes.acquire() as guided_pass:
                guided_lattice = guided_pass(samples, lattice.id)
            if sentence := self._lattice_search.find_best(guided_lattice, Errors()):
                sentences.append(tuple(sentence.result.spoken_words))
        for words in filter(None, sentences):
            if words not in alignments:
                alignments[words] = search.align(samples, words)
        for words, alignment in alignments.items():
            if alignment and words and (parse := self.parser.find_best_parse(words)):
                yield _Candidate(alignment, parse)

    def _list_sentences(self, lattice: Lattice) -> list[tuple[str, ...]]:
        union = self._lattice_search.find_sentences(
            lattice, _MAX_LATTICE_SENTENCES, COMPETITOR_BEAM
        )
        if union is None:
            return []
        return [
            tuple(Result(union, path).spoken_words)
            for path in n_best(union, _MAX_LATTICE_SENTENCES)
        ]

    @cached_property
    def _guided_passes(self) -> WorkspacePool[SphinxRecogniser]:
        """For a grammar that is not finite-state: a trigram of its sentences and common words."""
        ngrams = _estimate_guiding_ngrams(self.grammar)
        pronounce = load_pronunciations()
        lexicon = {word: pronounce(word) for word in ngrams.vocabulary}
        return WorkspacePool(partial(SphinxRecogniser, lexicon, ngrams))


def create_grammar_search() -> SphinxGrammarSearch:
    return SphinxGrammarSearch(load_pronunciations())


def _measure_misfit(alignment: SphinxAlignment) -> float:
    """How far the frames from the first word to the last lie below their best states."""
    begin = round((alignment.words[0].start or 0.0) / FRAME_SHIFT)
    end = round((alignment.words[-1].end or 0.0) / FRAME_SHIFT)
    return -float(alignment.frame_scores[begin:end].mean())


def _estimate_guiding_ngrams(grammar: Grammar) -> Ngrams:
    sentences: list[Sequence[str]]
    try:
        sentences = list(
            itertools.islice(Language(grammar).sample_sentences(), _SAMPLED_SENTENCE_COUNT)
        )
    except SemlatError:  # its features cannot be summed over, so its words must do
        sentences = [[word] for word in grammar.vocabulary]
    unigrams = load_lm().compute_unigram_probabilities()
    common_words = sorted(unigrams, key=unigrams.__getitem__, reverse=True)[:_FILLER_WORD_COUNT]
    weights = np.array([unigrams[word] for word in common_words])
    shape = (len(sentences) // _SENTENCES_PER_FILLER_SENTENCE + 1, _FILLER_SENTENCE_LENGTH)
    fillers = np.random.default_rng(0).choice(common_words, shape, p=weights / weights.sum())
    return estimate_ngrams(sentences + fillers.tolist(), 3, [*grammar.vocabulary, *common_words])
