"""Applying a grammar to a noisy phoneme string.

Pronunciations are a layer under the grammar, and the channel's edits are arcs of the
observations, so both searches serve as they are.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from semlat.arrays import Floats, Ints, compute_row_splits
from semlat.defaults import DEFAULT_PHONE_ERROR_RATE, DEFAULT_TOLERANCE
from semlat.errors import SemlatError
from semlat.files import PathLike
from semlat.grammar.grammar import Grammar, resolve_grammar
from semlat.grammar.model import ANY_WORD, Errors
from semlat.grammar.network import END, NO_WORD, OTHER
from semlat.lattice import Result, Understanding, Word
from semlat.phonetics.alignment import GAP
from semlat.phonetics.channel import NO_PHONE, Channel, Phones
from semlat.phonetics.channel_file import load_channel
from semlat.phonetics.pronunciations import Pronunciations, load_pronunciations
from semlat.recognition.acceptance import build_rejection, build_result, decide_acceptance
from semlat.recognition.base import BaseRecogniser
from semlat.recognition.comparison import Comparison, FrameLosses
from semlat.recognition.options import GrammarOptions
from semlat.recognition.phone_words import PhoneLexicon
from semlat.recognition.token_grammar import TokenGrammar, list_word_spans
from semlat.search.observations import NO_REPEAT, Observations, build_observations
from semlat.search.parser import Parse
from semlat.search.selection import Method
from semlat.tokens.lexicon import Speller, format_token_terminal

SECONDS_PER_PHONE = 0.08
"""A phoneme string has no times, so each phone heard is taken to last this long."""
MAX_CONSECUTIVE_DELETIONS = 4
DEFAULT_PHONEME_TOLERANCE = 3.0
DEFAULT_PHONEME_BEAM = 25.0
DEFAULT_DELVE_BEAM = 13.0
"""Retrieve-and-delve looks further ahead in the grammar, and so needs less."""

_NODES_PER_POSITION = MAX_CONSECUTIVE_DELETIONS + 1
_MAX_RULES_WITHOUT_STACK_DECODER = 5_000
_MIN_COST_DEVIATION = 0.5
"""Of a phone's cost, in nats. A clean channel has none, and would reject on rounding."""


class PhonemeHypothesis(NamedTuple):
    words: list[Word]
    """Free text is spelt in phones, as `HH_AY`."""
    parsed_as: list[str]
    """The grammar's terminal for each word."""
    score: float
    phone_scores: Floats
    """The channel's log probability for each observed phone, with the deletions before it."""
    spoken_phones: Ints


class PhonemeRecogniser(BaseRecogniser):
    """Finds the sentence of a grammar that most probably gave a phoneme string.

    A rejected result has the phones as its words.

    Args:
        grammar: The sentences that may be said.
        channel: By default the bundled one, scaled as the simulator's default is. The attribute
            may be replaced by another channel with the same phones.
        pronunciations: By default the bundled English lexicon.
        tolerance: Losses are multiplied by `3 / tolerance` before they are judged, so a higher
            value accepts more. With infinity, nothing is rejected.
        beam: Of the search, in nats.
        search: The search algorithm.
    """

    def __init__(
        self,
        grammar: Grammar | PathLike,
        channel: Channel | None = None,
        pronunciations: Pronunciations | None = None,
        *,
        tolerance: float | None = None,
        beam: float | None = None,
        search: Method = "auto",
    ) -> None:
        grammar = resolve_grammar(grammar)
        self.tolerance = DEFAULT_PHONEME_TOLERANCE if tolerance is None else tolerance
        if (
            search == "auto"
            and len(grammar.network.tables.rules) > _MAX_RULES_WITHOUT_STACK_DECODER
        ):
            search = "delve"
        options = GrammarOptions(
            threshold=0.0 if self.tolerance == math.inf else None,
            tolerance=self.tolerance * DEFAULT_TOLERANCE / DEFAULT_PHONEME_TOLERANCE,
            search=search,
        )
        super().__init__(grammar, options)
        pronunciations = pronunciations or load_pronunciations()
        self.channel = channel or load_channel().with_error_rate(
            DEFAULT_PHONE_ERROR_RATE, pronunciations.sample_speech({})
        )
        check_phone_set(pronunciations, self.channel)
        default_beam = DEFAULT_DELVE_BEAM if search.startswith("delve") else DEFAULT_PHONEME_BEAM
        self.beam = default_beam if beam is None else beam
        lexicon = {word: pronunciations(word) for word in grammar.vocabulary}
        # The blank takes NOTHING's number, so tokens are numbered as the channel's phones are.
        self._speller = Speller(["<blk>", *self.channel.phones], {NO_PHONE: [], **lexicon})
        free_phone_cost = math.log(len(self.channel.phones))
        self.token_grammar = TokenGrammar(grammar, self._speller, free_phone_cost, search)
        self._phone_of_label = np.append([GAP] * (OTHER + 1), self.token_grammar.tokens)
        self._pronunciations = pronunciations
        self._phone_lexicon = PhoneLexicon(
            lambda word: lexicon.get(word) or pronunciations.listed.get(word, ()),
            grammar.vocabulary,
        )

    def with_target(self, target: str | None) -> Self:
        variant = super().with_target(target)
        variant.channel = self.channel
        return variant

    def __call__(self, heard: str | Phones, id: str = "utterance") -> Result:
        """`heard` is the phones, or a string of them with spaces between."""
        phones = self.channel.encode(heard)
        hypothesis = self.find_sentence(heard)
        understanding = self.judge(heard, hypothesis)
        if hypothesis and understanding.in_grammar:
            words = [
                replace(word, confidence=understanding.confidence) for word in hypothesis.words
            ]
            return build_result(id, words, hypothesis.score, understanding)
        score = float(self.channel.background[phones].sum())
        return build_result(id, self._time_phones(phones, 0.0), score, understanding)

    def judge(self, heard: str | Phones, hypothesis: PhonemeHypothesis | None) -> Understanding:
        """Accept or reject the result of `find_sentence`."""
        if comparison := hypothesis and self.compare(heard, hypothesis):
            return decide_acceptance(comparison, self.grammar, "phonemes", self.options)
        return build_rejection("no sentence" if len(heard) else "no speech", self.options)

    def find_sentence(self, heard: str | Phones) -> PhonemeHypothesis | None:
        """Find the likeliest sentence, whether or not it is accepted. Silence has none."""
        phones = self.channel.encode(heard)
        observations = self.observe(phones)
        search = self.token_grammar.selector
        derivation = search(observations, self.beam) or search(observations, 4 * self.beam)
        if not (len(phones) and derivation and (is_read := derivation.scans[:, 0] > OTHER).any()):
            return None
        labels, arcs = derivation.scans.T
        spoken_phones = self._phone_of_label[labels[is_read]]
        sources = np.searchsorted(observations.first_arc, arcs, "right") - 1
        positions = np.stack((sources, observations.target[arcs])) // _NODES_PER_POSITION
        starts, ends = (positions[:, is_read] * SECONDS_PER_PHONE).tolist()
        if search.finite_state:  # which keeps no rules
            spans = self.token_grammar.find_word_spans(spoken_phones.tolist())
        else:
            spans = list_word_spans(
                self.token_grammar.parser.build_parse(derivation, [""] * len(observations.label))
            )
        words = [
            Word(
                self._speller.join(spoken_phones[begin:end].tolist()) if word == ANY_WORD else word,
                starts[begin],
                ends[end - 1],
                1.0,
            )
            for word, begin, end in spans
        ]
        phone_indices = np.minimum(positions[0], len(phones) - 1)
        phone_scores = np.bincount(phone_indices, observations.score[arcs], len(phones))
        terminals = [span.terminal for span in spans]
        return PhonemeHypothesis(words, terminals, derivation.score, phone_scores, spoken_phones)

    def compare(self, heard: str | Phones, hypothesis: PhonemeHypothesis) -> Comparison | None:
        """Gather the evidence. There is none if the grammar finds the sentence implausible."""
        if not (parse := self.parser.find_best_parse([word.word for word in hypothesis.words])):
            return None
        phones = self.channel.encode(heard)
        observed = self._phone_lexicon.group_phones(
            self._time_phones(phones, 1.0), hypothesis.words
        )
        mean_cost, cost_deviation = self._predict_cost(hypothesis.spoken_phones)
        excess_costs = -hypothesis.phone_scores - mean_cost / len(phones)
        frame_losses = FrameLosses(observed, hypothesis.words, excess_costs, SECONDS_PER_PHONE)
        target_loss = 0.0
        if self.grammar.targets:
            self.unrestricted.channel = self.channel
            target_loss = (
                self.unrestricted.find_sentence(heard) or hypothesis
            ).score - hypothesis.score
        return Comparison(
            observed,
            hypothesis.words,
            parse,
            lambda span: _sum_worst_run(frame_losses.select_frames(span)),
            target_loss=target_loss,
            noise=max(float(excess_costs.sum()) / cost_deviation, 0.0),
            background_gap=hypothesis.score - float(self.channel.background[phones].sum()),
            lexicon=self._phone_lexicon,
        )

    def n_best(self, heard: str | Phones, n: int) -> list[Parse]:
        """The likeliest parse trees within the beam, each scored by its best alignment."""
        observations = self.observe(self.channel.encode(heard))
        forest = self.token_grammar.selector.build_forest(observations, self.beam)
        best_by_tree: dict[str, Parse] = {}
        string_count = n
        while forest:  # several pronunciations may give one tree, so n strings may be too few
            phone_strings = forest.find_best_sentences(observations.label, string_count)
            for _, arcs in phone_strings:
                tokens = self._phone_of_label[
                    observations.label[arcs][observations.label[arcs] > OTHER]
                ].tolist()
                for words in self._list_homophone_sentences(tokens, string_count):
                    for parse in self.parser.parse(words, Errors()).n_best(n):
                        scored = replace(
                            parse, score=parse.score + float(observations.score[arcs].sum())
                        )
                        key = repr(parse.root)
                        best_by_tree[key] = max(
                            best_by_tree.get(key, scored), scored, key=lambda x: x.score
                        )
            if (
                len(phone_strings) < string_count
                or sum(x.score >= phone_strings[-1][0] for x in best_by_tree.values()) >= n
            ):
                break
            string_count *= 2
        return sorted(best_by_tree.values(), key=lambda parse: -parse.score)[:n]

    def _list_homophone_sentences(self, tokens: list[int], n: int) -> set[tuple[str, ...]]:
        """Homophones give one string of phones several sentences."""
        parses = self.token_grammar.parser.parse(list(map(format_token_terminal, tokens))).n_best(n)
        return {tuple(span.terminal for span in list_word_spans(parse)) for parse in parses}

    def observe(self, phones: Ints) -> Observations:
        """Each position has a node for each number of phones just deleted there."""
        logprob, label_phones = self.channel.logprob, self._phone_of_label[OTHER + 1 :]
        labels = np.arange(len(label_phones)) + OTHER + 1
        nodes = np.arange((len(phones) + 1) * _NODES_PER_POSITION + 1)
        position, deletion_count = np.divmod(nodes[:-1, None], _NODES_PER_POSITION)
        observed, is_last = np.append(phones, GAP)[position], position == len(phones)
        next_nodes = (position + 1) * _NODES_PER_POSITION
        arc_kinds = (  # whether a node has the arc, its label, its target and its score
            (~is_last, NO_WORD, next_nodes, logprob[GAP, observed]),
            (is_last, END, nodes[-1], logprob[GAP, GAP]),
            (~is_last, labels, next_nodes, logprob[label_phones, observed]),
            (
                deletion_count < MAX_CONSECUTIVE_DELETIONS,
                labels,
                nodes[1:, None],
                logprob[label_phones, GAP],
            ),
        )
        exists, arc_label, target, score = (
            np.hstack(parts)
            for parts in zip(*(np.broadcast_arrays(*kind) for kind in arc_kinds), strict=True)
        )
        order = np.argsort(arc_label[0], kind="stable")
        arcs = (column[:, order][exists[:, order]] for column in (arc_label, target, score))
        return build_observations(
            nodes, np.full(len(nodes), NO_REPEAT), compute_row_splits(exists.sum(1)), *arcs
        )

    def _get_factory(self) -> Callable[[Grammar], Self]:
        return partial(
            type(self),
            channel=self.channel,
            pronunciations=self._pronunciations,
            tolerance=self.tolerance,
            beam=self.beam,
            search=self.options.search,
        )

    def _time_phones(self, phones: Ints, confidence: float) -> list[Word]:
        names = [self.channel.phones[phone - 1] for phone in phones.tolist()]
        return [
            Word(name, index * SECONDS_PER_PHONE, (index + 1) * SECONDS_PER_PHONE, confidence)
            for index, name in enumerate(names)
        ]

    def _predict_cost(self, spoken_phones: Ints) -> tuple[float, float]:
        """The mean and standard deviation of what the channel's edits cost, in nats."""
        table = self.channel.table
        # Each spoken phone is one draw from its row, and about one from the row of insertions.
        rows = np.append(spoken_phones, np.full(len(spoken_phones) + 1, GAP))
        costs = -np.log(np.maximum(table, np.exp(self.channel.logprob.min())))[rows]
        means = (table[rows] * costs).sum(axis=1)
        variance = (table[rows] * costs**2).sum() - (means**2).sum()
        return float(means.sum()), math.sqrt(variance + len(spoken_phones) * _MIN_COST_DEVIATION**2)


def _sum_worst_run(losses: Floats) -> float:
    """The largest sum of consecutive losses. In noise a span is long, and would dilute them."""
    sums = np.cumsum(np.append(0.0, losses))
    return float((sums - np.minimum.accumulate(sums)).max())


def check_phone_set(pronunciations: Pronunciations, channel: Channel) -> None:
    if missing_phones := sorted(pronunciations.phones - channel.phone_ids.keys()):
        raise SemlatError(
            f"the channel lacks {len(missing_phones)} of the lexicon's phones "
            f"({' '.join(missing_phones[:8])}); "
            "learn one for this lexicon with `semlat channel`"
        )
