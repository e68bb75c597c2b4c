"""Finding a grammar's best sentences in the emissions of a CTC model."""

import copy
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from semlat.arrays import Floats, Ints
from semlat.grammar.grammar import Grammar, OverlayGrammar
from semlat.grammar.model import ANY_WORD, Rule
from semlat.lattice import Word
from semlat.lattice.symbols import normalize_word
from semlat.recognition.comparison import COMPETITOR_BEAM
from semlat.recognition.token_grammar import TokenGrammar
from semlat.recognition.token_overlays import build_token_grammar
from semlat.search.observations import Observations, build_frame_observations
from semlat.search.selection import Method
from semlat.tokens.lexicon import Speller

_MAX_COMPETITORS = 12
_OVERLAY_BEAM_FRACTION = 0.72
"""At the whole default beam, a string of ten digits can take the chart parser a second."""
_MAX_NARROW_LOSS = 12.0
"""A narrow beam's path that loses no more than these nats is not searched for again."""
_MAX_FRAME_TOKENS = 40
"""Only the chart parser can search an overlay, and its time grows with a frame's live tokens."""


class TokenSequence(NamedTuple):
    """The tokens of an alignment, without repeats and blanks, and the first frame of each."""

    tokens: Ints
    frames: Ints


class TokenPath(NamedTuple):
    score: float
    """With the blank penalty and the grammar's weights."""
    alignment: Ints
    """The token of each frame, and then any separator that closes the last word."""


class CtcSearch:
    """All methods take log probabilities by frame and token, after `Speller.fold_emissions`."""

    def __init__(
        self,
        grammar: Grammar,
        speller: Speller,
        frame_shift: float,
        blank_penalty: float,
        free_token_cost: float,
        beam: float,
        method: Method,
    ) -> None:
        self.speller = speller
        self.frame_shift = frame_shift
        self.blank_penalty = blank_penalty
        self.beam = beam
        self._start = grammar.start
        token_grammar, self._long_lists = build_token_grammar(
            grammar, speller, free_token_cost, method
        )
        self._latest_shortlist: tuple[Floats, CtcSearch] | None = None
        self.prunes_tokens = isinstance(token_grammar.parser.grammar, OverlayGrammar)
        self._set_token_grammar(token_grammar)

    def _set_token_grammar(self, token_grammar: TokenGrammar) -> None:
        speller = self.speller
        self.token_grammar = token_grammar
        """It lacks the long lists. See `with_whole_lists` and `with_shortlists`."""
        self.columns = np.append(speller.blank, self.token_grammar.tokens)
        """The tokens that the search needs, in its own order."""
        # The last word need not have its separator, so one more frame offers that at no cost.
        is_free = (self.columns == speller.blank) | (self.columns == speller.separator)
        self._closing_frame = np.where(is_free, 0.0, -np.inf).astype(np.float32)[None]

    def with_whole_lists(self) -> "CtcSearch":
        """Return a search whose `token_grammar` is complete, which is slow for a long list."""
        if not self._long_lists:
            return self
        lists = self._long_lists
        return self._with_list_rules(
            [rule for x in lists for rule in x.list_weighted_rules(range(len(x.rules)))]
        )

    def with_shortlists(self, logprobs: Floats) -> "CtcSearch":
        """Return a search that has the phrases of each long list that resemble `logprobs`."""
        if not self._long_lists:
            return self
        latest = self._latest_shortlist  # one utterance takes several calls
        if latest is None or latest[0] is not logprobs:
            penalised = self._penalise_blank(logprobs)
            sequences = (self.collapse(x.argmax(axis=1)).tokens for x in (logprobs, penalised))
            transcripts = [[text for text, _ in self.split_words(x.tolist())] for x in sequences]
            rules = [rule for x in self._long_lists for rule in x.select_rules(transcripts)]
            latest = self._latest_shortlist = logprobs, self._with_list_rules(rules)
        return latest[1]

    def _with_list_rules(self, rules: list[Rule]) -> "CtcSearch":
        search = copy.copy(self)
        search._long_lists = ()
        search._latest_shortlist = None
        search._set_token_grammar(self.token_grammar.with_overlay(self._start, rules))
        return search

    def observe(self, logprobs: Floats, ends: bool) -> Observations:
        """`ends` tells whether the utterance ends with these frames."""
        scores = logprobs.take(self.columns, axis=1)
        if self.prunes_tokens and logprobs.shape[1] > _MAX_FRAME_TOKENS:
            thresholds = np.partition(logprobs, -_MAX_FRAME_TOKENS)[:, -_MAX_FRAME_TOKENS, None]
            scores[:, 1:][scores[:, 1:] < thresholds] = -np.inf
        scores[:, 0] -= self.blank_penalty
        if ends and self.speller.separator is not None:
            scores = np.concatenate((scores, self._closing_frame))
        return build_frame_observations(scores, ends)

    def find_best(self, logprobs: Floats) -> TokenPath | None:
        if self._long_lists:
            return self.with_shortlists(logprobs).find_best(logprobs)
        observations = self.observe(logprobs, ends=True)
        beam = self.beam * (_OVERLAY_BEAM_FRACTION if self.prunes_tokens else 1.0)
        if self.prunes_tokens and beam > COMPETITOR_BEAM:
            path = self._search_observations(observations, COMPETITOR_BEAM)
            if path and self._measure_loss(logprobs, path) <= _MAX_NARROW_LOSS:
                return path
        return self._search_observations(observations, beam)

    def _measure_loss(self, logprobs: Floats, path: TokenPath) -> float:
        """The nats by which `path` scores below each frame's best token, blank penalty included."""
        penalised = self._penalise_blank(logprobs)
        scores = penalised[np.arange(len(penalised)), path.alignment[: len(penalised)]]
        return float((penalised.max(axis=1) - scores).sum())

    def _penalise_blank(self, logprobs: Floats) -> Floats:
        penalised = logprobs.copy()
        penalised[:, self.speller.blank] -= self.blank_penalty
        return penalised

    def _search_observations(self, observations: Observations, beam: float) -> TokenPath | None:
        derivation = self.token_grammar.selector(observations, beam)
        return derivation and TokenPath(derivation.score, self.get_tokens(derivation.scans[:-1, 1]))

    def find_competitors(self, logprobs: Floats, best: TokenPath) -> Iterator[TokenPath]:
        """Yield the next best token sequences within `COMPETITOR_BEAM`, best first."""
        if self._long_lists:
            yield from self.with_shortlists(logprobs).find_competitors(logprobs, best)
            return
        observations = self.observe(logprobs, ends=True)
        forest = self.token_grammar.parser.parse_observations(
            observations, (), COMPETITOR_BEAM
        ).forest
        for score, arcs in (
            forest.find_best_sentences(observations.label, _MAX_COMPETITORS) if forest else ()
        ):
            if best.score - score < COMPETITOR_BEAM:
                yield TokenPath(score, self.get_tokens(arcs[:-1]))

    def get_tokens(self, arcs: Ints) -> Ints:
        """Map arcs of the observations to tokens."""
        return self.columns[arcs % len(self.columns)]

    def collapse(self, alignment: Ints) -> TokenSequence:
        is_new = np.diff(alignment, prepend=-1) != 0
        frames = np.flatnonzero(is_new & (alignment != self.speller.blank))
        return TokenSequence(alignment[frames], frames)

    def spell_words(self, alignment: Ints, logprobs: Floats) -> list[Word]:
        """Join the tokens of `alignment` into words, whatever the grammar."""
        sequence = self.collapse(alignment)
        return [
            self._build_word(text, sequence, span, logprobs)
            for text, span in self.split_words(sequence.tokens.tolist())
        ]

    def split_words(self, tokens: list[int]) -> list[tuple[str, slice]]:
        """Return each word's text, and its span in the collapsed `tokens`."""
        pairs = enumerate(itertools.pairwise(tokens), 1)
        starts = [i for i, (previous, token) in pairs if self.speller.starts_word(token, previous)]
        return [
            (text, slice(begin, end))
            for begin, end in itertools.pairwise([0, *starts, len(tokens)])
            if (text := self.speller.join(tokens[begin:end]))
        ]

    def read_words(self, alignment: Ints, logprobs: Floats) -> list[Word]:
        """Join the tokens of a sentence's `alignment` into the grammar's words."""
        sequence = self.collapse(alignment)
        tokens = sequence.tokens.tolist()
        token_grammar = self.with_shortlists(logprobs).token_grammar
        words = []
        for terminal, begin, end in token_grammar.find_word_spans(tokens):
            text = self.speller.join(tokens[begin:end])
            if terminal not in (ANY_WORD, normalize_word(text)):
                text = terminal
            if text:
                words.append(self._build_word(text, sequence, slice(begin, end), logprobs))
        return words

    def _build_word(
        self, text: str, sequence: TokenSequence, span: slice, logprobs: Floats
    ) -> Word:
        """A word lasts from its first token to its last, and has the least token's probability."""
        tokens, frames = sequence.tokens[span], sequence.frames[span]
        is_letter = (tokens != self.speller.separator) & (frames < len(logprobs))
        if is_letter.any():
            tokens, frames = tokens[is_letter], frames[is_letter]
        frames = np.minimum(frames, len(logprobs) - 1)
        confidence = float(np.exp(logprobs[frames, tokens].min()))
        start, end = int(frames[0]), int(frames[-1]) + 1
        return Word(text, start * self.frame_shift, end * self.frame_shift, confidence)
