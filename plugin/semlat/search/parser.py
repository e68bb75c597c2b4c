"""Parsing of text and lattices, with optional error correction."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial

import numpy as np

from semlat.arrays import Ints
from semlat.errors import InputError
from semlat.files import PathLike
from semlat.grammar.carriers import find_carriers
from semlat.grammar.contradictions import count_negations
from semlat.grammar.grammar import Grammar, resolve_grammar
from semlat.grammar.meaning import Tree
from semlat.grammar.model import Errors
from semlat.grammar.network import ANY, END, NO_WORD
from semlat.lattice import EPSILON, Lattice, from_hypotheses
from semlat.lattice.retokenization import Retokenization
from semlat.lattice.segmentation import split_units
from semlat.lattice.symbols import normalize_word, strip_punctuation
from semlat.search.earley.chart import ChartSearch, Derivation
from semlat.search.earley.kernels import NONE
from semlat.search.forest.forest import Forest
from semlat.search.observations import (
    EPSILON_TRANSITION,
    INSERTED,
    Observations,
    build_lattice_observations,
    build_word_observations,
)
from semlat.search.parse import Parse as Parse
from semlat.search.plausibility import is_plausible
from semlat.search.stack_decoder.decoder import DelveSearch
from semlat.search.targets import TARGET_TOLERANCE
from semlat.search.tokenizer import GrammarTokenizer
from semlat.workspaces import WorkspacePool

MAX_SENTENCE_WORDS = 10_000

_CORRECTION_BEAM_MARGIN = 7.0
_MAX_EXCLUDED_DERIVATIONS = 1_000


def compute_correction_beam(errors: Errors, beam: float) -> float:
    """Limit `beam` to the cost of one edit plus a margin, if `errors.most` is set.

    Few edits are then allowed, and a beam that holds several at once is very slow.
    """
    probability = max(errors.missing, errors.wrong, errors.extra)
    if errors.most and probability:
        return min(beam, _CORRECTION_BEAM_MARGIN - math.log(probability))
    return beam


class Parses:
    """All the parses of one input. It is false if there is none.

    Args:
        forest: None if there is no parse.
        derivation: The best derivation in `forest`.
        build_parse: Builds a derivation's parse, or returns None to exclude it.
    """

    def __init__(
        self,
        forest: Forest | None = None,
        derivation: Derivation | None = None,
        build_parse: Callable[[Derivation], Parse | None] = lambda _: None,
    ) -> None:
        self.forest = forest
        self.derivation = derivation
        self._build_parse = build_parse

    def __bool__(self) -> bool:
        return self.forest is not None

    def __iter__(self) -> Iterator[Parse]:
        """Yield the parses, best first. A cyclic grammar can give infinitely many."""
        return (parse for _, parse in self._iterate_included())

    def with_builder(self, build_parse: Callable[[Derivation], Parse | None]) -> Parses:
        """Return a copy with another `build_parse`; empty if that excludes every derivation."""
        parses = Parses(self.forest, self.derivation, build_parse)
        if parses.best:
            return parses
        for derivation, _ in parses._iterate_included():
            return Parses(self.forest, derivation, build_parse)
        return Parses()

    def with_skipped_words(self, words: Sequence[str], kept_indices: Sequence[int]) -> Parses:
        """Apply `Parse.with_skipped_words` to each parse."""

        def build_parse(derivation: Derivation) -> Parse | None:
            parse = self._build_parse(derivation)
            return parse and parse.with_skipped_words(words, kept_indices)

        return Parses(self.forest, self.derivation, build_parse)

    def _iterate_included(self) -> Iterator[tuple[Derivation, Parse]]:
        excluded_count = 0
        for derivation in self.forest.iterate_derivations() if self.forest else ():
            if parse := self._build_parse(derivation):
                yield derivation, parse
            elif excluded_count == _MAX_EXCLUDED_DERIVATIONS:
                return
            else:
                excluded_count += 1

    @cached_property
    def best(self) -> Parse | None:
        """The parse with the highest score, or None."""
        return self.derivation and self._build_parse(self.derivation)

    @property
    def count(self) -> int | float:
        """The exact number of parses, which may be 0 or `math.inf`."""
        return self.forest.count_derivations() if self.forest else 0

    @property
    def inside(self) -> float:
        """The log of the total probability of all parses, or -inf if there is none."""
        return self.forest.compute_inside_score() if self.forest else -math.inf

    def n_best(self, n: int) -> list[Parse]:
        """Return up to `n` parses, best first."""
        return list(itertools.islice(self, n))


class Parser:
    """Parses text and lattices. It pickles, and threads can share it.

    Args:
        grammar: A grammar, or the path of its file.
        delve: A stack decoder for `parse` to use instead of the chart parser.
    """

    def __init__(self, grammar: Grammar | PathLike, delve: DelveSearch | None = None) -> None:
        self.grammar = resolve_grammar(grammar)
        self.tokenizer = GrammarTokenizer(self.grammar.network, self.grammar.language)
        self.charts = WorkspacePool(partial(ChartSearch, self.grammar.network))
        self._delve = delve

    def get_label(self, word: str) -> int:
        """Return the grammar's label for `word`, ignoring case and surrounding punctuation."""
        return self.tokenizer.get_label(word)

    def get_labels(self, lattice: Lattice) -> Ints:
        """Return the grammar's label for each word of `lattice.vocabulary`."""
        return np.array([self.get_label(word) for word in lattice.vocabulary])

    def find_oov_words(self, words: Sequence[str]) -> list[str]:
        """Return the `words` that are outside the grammar's vocabulary, in order."""
        return [word for word in words if not self.tokenizer.is_known(word)]

    def retokenize(self, lattice: Lattice) -> Lattice:
        """Rewrite numerals, hyphenated words and unspaced scripts into the grammar's words.

        Each path keeps its scores, times and origin. Returns `lattice` itself if no word needs
        rewriting. `tokenizer.retokenize` also maps paths back to the input's arcs and spelling.
        """
        return self.tokenizer.retokenize(lattice).lattice

    def observe_lattice(self, lattice: Lattice, errors: Errors) -> tuple[Observations, Ints]:
        """Apply `build_lattice_observations` with this grammar's labels."""
        has_free_text = self.grammar.network.has_free_text
        return build_lattice_observations(lattice, self.get_labels(lattice), errors, has_free_text)

    def parse(
        self,
        source: str | Sequence[str] | Lattice,
        errors: Errors | None = None,
        beam: float = math.inf,
        *,
        skips_carriers: bool = True,
    ) -> Parses:
        """Find all the parses of `source`.

        Args:
            source: A sentence, its words, or a lattice.
            errors: The probabilities of the edits that may correct the input. The default is the
                grammar's, if it has any, and otherwise no correction.
            beam: The pruning beam, in nats.
            skips_carriers: Whether text that has no parse is tried without its fillers and carrier
                phrases, as in "uh, the amount is ... please".

        Returns:
            The parses, which are false if there is none.

        Raises:
            InputError: If the text exceeds MAX_SENTENCE_WORDS, or the search its record limit.
        """
        errors = errors or self.grammar.errors or Errors()
        source = source.split() if isinstance(source, str) else source
        if not isinstance(source, Lattice) and len(source) > MAX_SENTENCE_WORDS:
            raise InputError(
                f"the sentence has {len(source):,} words, over the limit of {MAX_SENTENCE_WORDS:,}"
            )
        parses = self._parse_with_edits(source, Errors() if errors.most else errors, beam)
        if skips_carriers and not (parses or isinstance(source, Lattice)):
            parses = self._parse_without_carriers(source, beam)
        if errors.most and not parses and self._can_be_corrected(source, errors):
            parses = self._parse_with_edits(source, errors, compute_correction_beam(errors, beam))
        if self.grammar.floor and parses.best and not self.find_best_parse(parses.best.words):
            return Parses()
        if errors == Errors() or not self.grammar.targets or not parses.best:
            return parses
        # Error correction gives almost any input a parse, even under a wrong target.
        baseline = self._unrestricted_parser.parse(source, errors, beam).best
        is_wrong_target = (
            baseline is None
            or baseline.score - parses.best.score > TARGET_TOLERANCE
            or (
                baseline.words != parses.best.words
                and not self._parse_with_edits(source, Errors(), beam)
            )
        )
        return Parses() if is_wrong_target else parses

    def _parse_without_carriers(self, words: Sequence[str], beam: float) -> Parses:
        """Skip as few words as possible. Each parse still has all the words."""
        if (carriers := find_carriers(words, self.grammar.language)).is_empty:
            return Parses()
        spoken = [index for index, word in enumerate(words) if self.get_label(word) != NO_WORD]
        bare_words = [self._strip_punctuation(words[index]) for index in spoken]
        for selection in carriers.list_selections():
            kept_indices = [index for index, x in enumerate(spoken) if x in selection]
            if not 0 < len(kept_indices) < len(spoken):
                continue
            if parses := self._parse_with_edits([words[x] for x in selection], Errors(), beam):
                return parses.with_skipped_words(bare_words, kept_indices)
        return Parses()

    def _can_be_corrected(self, source: Sequence[str] | Lattice, errors: Errors) -> bool:
        """Return False if the out-of-vocabulary words alone exceed `errors.most`."""
        if isinstance(source, Lattice) or self.grammar.network.has_free_text:
            return True
        if self.tokenizer.needs_retokenization(source):  # which changes the word count
            return True
        return len(self.find_oov_words(source)) <= errors.most * len(source)

    def _parse_with_edits(
        self, source: Sequence[str] | Lattice, errors: Errors, beam: float
    ) -> Parses:
        if not isinstance(source, Lattice):
            if errors == Errors() and not self.tokenizer.needs_retokenization(source):
                return self.parse_observations(self._observe_tokens(source), source, beam)
            source = from_hypotheses("", [source], {})
        retokenization = self.tokenizer.retokenize(source)
        lattice = retokenization.lattice
        observations, origin = self.observe_lattice(lattice, errors)
        vocabulary = np.array([*lattice.vocabulary, ""], object)
        input_words = vocabulary[np.append(lattice.label, -1)[origin]]
        arc_words = np.where(observations.label == ANY, "", input_words).tolist()
        parses = self.parse_observations(observations, arc_words, beam)
        if not retokenization.is_identity:
            parses = parses.with_builder(
                partial(self._build_retokenized_parse, retokenization, origin, arc_words)
            )
        if parses.derivation and not self.is_correction_allowed(
            errors, lattice, observations, origin, parses.derivation
        ):
            return Parses()
        return parses

    def _build_retokenized_parse(
        self,
        retokenization: Retokenization,
        origin: Ints,
        arc_words: list[str],
        derivation: Derivation,
    ) -> Parse | None:
        """As `build_parse`, with the input's words. None if the derivation misreads one of them."""
        scans = derivation.scans[:-1]
        grammar_words = self.grammar.network.words
        tokens = [
            "" if label == EPSILON_TRANSITION else arc_words[arc] or grammar_words[label]
            for label, arc in scans.tolist()
        ]
        restored_words = retokenization.restore_words(origin[scans[:, 1]], tokens)
        words: list[str] = []
        word_spans: list[tuple[int, int]] = []
        begin = None  # the index of the first word that the next token overlaps
        for label, token, word in zip(scans[:, 0].tolist(), tokens, restored_words, strict=True):
            if word:
                words.append(word if label == ANY else self._strip_punctuation(word))
            if begin is None and (token or word is None or (word and split_units(word))):
                begin = len(words) - 1
            if token and begin is not None:
                word_spans.append((begin, len(words)))
                begin = None
        return self.build_parse(derivation, arc_words).align_to_words(words, word_spans)

    def _strip_punctuation(self, word: str) -> str:
        is_grammar_word = normalize_word(word) in self.grammar.network.word_ids
        return word if is_grammar_word else strip_punctuation(word)

    def is_correction_allowed(
        self,
        errors: Errors,
        lattice: Lattice,
        observations: Observations,
        origin: Ints,
        derivation: Derivation,
    ) -> bool:
        """Check the edits in `derivation`. `observations` and `origin` are `observe_lattice`'s.

        No edit may add or delete a negation, or insert a word between two slots. If `errors.most`
        is set, it bounds the edits per word, and no edit may produce a word of a slot.
        """
        if errors == Errors():
            return True
        labels, arcs = derivation.scans[:-1].T
        input_labels = np.append(lattice.label, EPSILON)[origin[arcs]]
        is_edit = observations.label[arcs] != self.get_labels(lattice)[input_labels]
        if not is_edit.any():
            return True
        is_word = labels != EPSILON_TRANSITION
        words = [self.grammar.network.words[label] for label in labels[is_word]]
        if errors.most and is_edit.sum() > errors.most * len(words):
            return False
        is_new_word = is_edit[is_word]
        parse = self._parse_tokens(words) if is_new_word.any() else None
        slots = [
            slot
            for slot in (parse.slots if parse else ())
            if 0 < slot.end - slot.begin < len(words)
        ]
        if errors.most and any(is_new_word[slot.begin : slot.end].any() for slot in slots):
            return False
        is_inserted = (origin[arcs] == INSERTED)[is_word]
        if any(
            left.end < right.begin and is_inserted[left.end : right.begin].all()
            for left, right in itertools.permutations(slots, 2)
        ):
            return False
        old_words = [
            normalize_word(strip_punctuation(lattice.vocabulary[label]))
            for label in input_labels[is_edit]
        ]
        new_words = list(itertools.compress(words, is_new_word))
        return count_negations(old_words) == count_negations(new_words)

    @cached_property
    def _unrestricted_parser(self) -> Parser:
        return Parser(self.grammar.unrestricted)

    def find_best_parse(self, words: Sequence[str]) -> Parse | None:
        """Return the best parse of `words` with no error correction, or None if there is none."""
        if self.tokenizer.needs_retokenization(words):
            parse = self._parse_with_edits(words, Errors(), math.inf).best
        else:
            parse = self._parse_tokens(words)
        parse = parse or self._parse_without_carriers(words, math.inf).best
        if parse and is_plausible(self.grammar.floor, parse.root, parse.tokens, parse.score):
            return parse
        return None

    def _observe_tokens(self, tokens: Sequence[str]) -> Observations:
        return build_word_observations([*map(self.get_label, tokens), END])

    def _parse_tokens(self, tokens: Sequence[str]) -> Parse | None:
        derivation = self.find_best_derivation(self._observe_tokens(tokens))
        return derivation and self.build_parse(derivation, tokens)

    def find_best_derivation(
        self, observations: Observations, beam: float = math.inf
    ) -> Derivation | None:
        """Run the chart parser without building a forest. Return None if there is no parse."""
        with self.charts.acquire() as chart:
            chart.reset(beam)
            sentence = chart.finish(observations)
            return None if sentence is None else chart.get_derivation(sentence)

    def parse_observations(
        self, observations: Observations, arc_words: Sequence[str], beam: float
    ) -> Parses:
        """Find all parses within `beam` nats. `arc_words` is as in `build_parse`."""
        build_parse = partial(self.build_parse, arc_words=arc_words)
        if self._delve:
            forest = self._delve.build_forest(observations, beam)
            return Parses(forest, forest.best_derivation, build_parse) if forest else Parses()
        with self.charts.acquire() as chart:
            chart.reset(beam, keeps_forest=True)
            if (sentence := chart.finish(observations)) is None:
                return Parses()
            return Parses(Forest(chart, sentence), chart.get_derivation(sentence), build_parse)

    def build_parse(self, derivation: Derivation, arc_words: Sequence[str]) -> Parse:
        """Build the tree of `derivation`.

        Args:
            arc_words: The input's word on each observation arc, or "" to use the grammar's word.
        """
        network = self.grammar.network
        labels, arcs = derivation.steps[:-2].T  # The last two steps are END and its rule.
        sources = network.tables.rules.take(labels, mode="clip")["source"]
        words: list[str] = []
        trees: list[Tree] = []
        begins: list[int] = []  # the first word of each word or subtree not yet reduced
        steps = zip(labels.tolist(), arcs.tolist(), sources.tolist(), strict=True)
        for label, arc, source in steps:
            if arc == NONE:
                rule, daughter_count = self.grammar.get_rule(source)
                first_symbol = len(begins) - len(rule.rhs)
                first_child = len(trees) - daughter_count
                begins[first_symbol:] = [begins[first_symbol] if rule.rhs else len(words)]
                trees[first_child:] = [Tree(rule, trees[first_child:], begins[-1], len(words))]
            elif label != EPSILON_TRANSITION:
                begins.append(len(words))
                word = arc_words[arc] or network.words[label]
                is_verbatim = label == ANY or normalize_word(word) == network.words[label]
                words.append(word if is_verbatim else strip_punctuation(word))
        return Parse(words, trees[0], derivation.score, words)
