"""The inputs of the logistic models that judge a sentence and each span in which it differs."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from semlat.grammar.contradictions import (
    Contradiction,
    count_negations,
    find_contradiction,
    is_part_of_value,
)
from semlat.grammar.grammar import Grammar
from semlat.grammar.model import COPY_SEPARATOR
from semlat.recognition.comparison import Comparison
from semlat.recognition.similarity import SoundLexicon, get_log_frequency
from semlat.recognition.spans import Span, normalize_words

MINOR_WORDS = frozenset({"a", "an", "the", "of", "and", "please", "uh", "um", "er", "ah", "hmm"})
"""Adding, dropping or exchanging these leaves a command's meaning as it is."""

_MIN_UNCERTAINTY = 1e-3
_SHORT_LIST_SIZE = 20
_TYPE_LIST_SIZE = 100
"""A built-in type has about as many choices at each position as the numbers below 100."""
_TYPICAL_LOG_FREQUENCY = -10.0


class SpanFeatures(NamedTuple):
    """Flags are 0 or 1."""

    constant: float
    loss: float
    log_loss: float
    log_edits: float
    relative_distance: float
    log_shared_letters: float
    """Of the shorter side, so that dropping words never adds to it."""
    log_surplus_letters: float
    """Of those by which the hypothesis's side is the longer."""
    clarity: float
    """The negated log of the recogniser's doubt about its least certain word in the span."""
    is_homophone: float
    is_minor: float
    is_nonword: float
    is_deletion: float
    """Whether the sentence drops the hypothesis's words."""
    is_insertion: float
    is_grammar_word: float
    """Whether the grammar has the replaced words elsewhere, so that speakers do say them."""
    log_frequency: float
    """Of the hypothesis's rarest word, relative to a word of middling frequency."""
    rarity: float
    """How much rarer the sentence's words are than the hypothesis's. Those are misheard more."""
    log_list_size: float
    """Of a long list from which the sentence's words come. One of its entries is always close."""
    context_doubt: float
    """The recogniser's mean doubt about the matching words, which is evidence of noise."""
    log_matched_letters: float
    noise: float


class SentenceFeatures(NamedTuple):
    constant: float
    log_loss_per_letter: float
    matched_fraction: float
    log_matched_letters: float
    log_weakest_match: float
    """Of the recogniser's confidence in the least certain matching word."""
    noise: float


class Features(NamedTuple):
    sentence: SentenceFeatures
    spans: list[SpanFeatures]


def extract_features(comparison: Comparison, grammar: Grammar, loss_scale: float = 1.0) -> Features:
    """Describe `comparison`. `grammar` has no targets, and `loss_scale` multiplies each loss."""
    spans = comparison.spans
    differing_indices = {index for span in spans for index in span.hypothesis_range}
    differing_indices |= comparison.skipped_indices
    matches = [x for index, x in enumerate(comparison.hypothesis) if index not in differing_indices]
    matched_letters = sum(len(word.word) for word in matches)
    letter_count = matched_letters + sum(
        max(len("".join(span.hypothesis_units)), len("".join(span.sentence_units)))
        for span in spans
        if not comparison.lexicon.is_homophone(span.hypothesis_units, span.sentence_units)
    )
    noise = loss_scale * comparison.noise
    losses = [loss_scale * comparison.measure_loss(span) for span in spans]
    parse = comparison.parse
    free_words = {comparison.sentence[index].word for index in parse.free_text_indices}
    weakest_match = min((x.confidence for x in matches if x.word not in free_words), default=1.0)
    sentence_features = SentenceFeatures(
        constant=1.0,
        log_loss_per_letter=math.log1p(max(sum(losses), 0.0) / max(letter_count, 1)),
        matched_fraction=matched_letters / letter_count if letter_count else 1.0,
        log_matched_letters=math.log1p(matched_letters),
        log_weakest_match=math.log(max(weakest_match, _MIN_UNCERTAINTY)),
        noise=noise,
    )
    context_doubt = sum(1 - word.confidence for word in matches) / max(len(matches), 1)
    span_features = [
        _describe_span(span, loss, comparison, grammar, context_doubt, matched_letters, noise)
        for span, loss in zip(spans, losses, strict=True)
    ]
    return Features(sentence_features, span_features)


def _describe_span(
    span: Span,
    loss: float,
    comparison: Comparison,
    grammar: Grammar,
    context_doubt: float,
    matched_letters: int,
    noise: float,
) -> SpanFeatures:
    replaced, inserted = span.hypothesis_units, span.sentence_units
    lexicon = comparison.lexicon
    edits, relative_distance = lexicon.measure_distance(replaced, inserted)
    confidences = [comparison.hypothesis[index].confidence for index in span.hypothesis_range]
    doubt = 1 - min(confidences, default=0.0)
    # Nothing is known of which strings are words in another language.
    is_nonword = not all(map(lexicon.is_word, replaced)) and _is_in_lexicon(comparison)
    major_words = set(replaced) - MINOR_WORDS
    replaced_letters, inserted_letters = len("".join(replaced)), len("".join(inserted))
    log_frequency = get_log_frequency(replaced) if replaced else _TYPICAL_LOG_FREQUENCY
    rarity = log_frequency - get_log_frequency(inserted) if replaced and inserted else 0.0
    list_size = max(_count_alternatives(span, comparison, grammar), default=1)
    return SpanFeatures(
        constant=1.0,
        loss=loss,
        log_loss=math.log1p(max(loss, 0.0)),
        log_edits=math.log1p(edits),
        relative_distance=relative_distance,
        log_shared_letters=math.log1p(min(replaced_letters, inserted_letters)),
        log_surplus_letters=math.log1p(max(replaced_letters - inserted_letters, 0)),
        clarity=-math.log(max(doubt, _MIN_UNCERTAINTY)),
        is_homophone=lexicon.is_homophone(replaced, inserted),
        is_minor=MINOR_WORDS.issuperset((*replaced, *inserted)),
        is_nonword=is_nonword,
        is_deletion=not inserted,
        is_insertion=not replaced,
        is_grammar_word=bool(major_words) and major_words <= grammar.network.word_ids.keys(),
        log_frequency=log_frequency - _TYPICAL_LOG_FREQUENCY,
        rarity=rarity,
        log_list_size=math.log(max(list_size / _SHORT_LIST_SIZE, 1.0)),
        context_doubt=context_doubt,
        log_matched_letters=math.log1p(matched_letters),
        noise=noise,
    )


def _is_in_lexicon(comparison: Comparison) -> bool:
    units = normalize_words([word.word for word in comparison.sentence])
    return 2 * sum(comparison.lexicon.is_word(unit) for _, unit in units) > len(units)


def _count_alternatives(span: Span, comparison: Comparison, grammar: Grammar) -> Iterator[int]:
    """For each rule that reads a word of `span`, the number of rules of its symbol."""
    for _, begin, end in comparison.parse.list_typed_spans():
        if begin < span.sentence_range.stop and span.sentence_range.start < end:
            yield _TYPE_LIST_SIZE
    for index, _, rule in comparison.parse.iterate_terminals():
        if index in span.sentence_range:
            yield grammar.network.count_rules(rule.lhs.name.partition(COPY_SEPARATOR)[0])


def classify_span(span: Span, comparison: Comparison, grammar: Grammar) -> Contradiction | None:
    """Tell whether `span` contradicts the hypothesis, by its words or by `%opposite`."""
    if contradiction := classify_words(span, comparison.lexicon):
        return contradiction
    if _changes_typed_value(span, comparison):
        return "number"
    if not (grammar.has_opposites and span.hypothesis_units):
        return None
    opposites = {
        opposite
        for node in comparison.parse.find_constituents(span.sentence_range)
        for opposite in grammar.definition.tree.opposites(
            node.rule.lhs.name.partition(COPY_SEPARATOR)[0]
        )
    }
    words = {
        unit
        for rule in grammar.definition.rules
        if rule.lhs.name in opposites
        for _, unit in normalize_words([part for part in rule.rhs if isinstance(part, str)])
    }
    return "opposite" if words.issuperset(span.hypothesis_units) else None


def _changes_typed_value(span: Span, comparison: Comparison) -> bool:
    """Whether `span` adds, drops or exchanges a word such as "oh" in or beside a built-in type."""
    replaced, inserted = span.hypothesis_units, span.sentence_units
    if comparison.lexicon.is_homophone(replaced, inserted):
        return False
    for builtin_type, begin, end in comparison.parse.list_typed_spans():
        if span.sentence_range.start > end or span.sentence_range.stop < begin:
            continue
        is_value_word = partial(is_part_of_value, type_name=builtin_type.name)
        replaced_count, inserted_count = (sum(map(is_value_word, x)) for x in (replaced, inserted))
        if (not replaced and inserted_count) or (not inserted and replaced_count):
            return True
        if inserted_count and replaced_count == len(replaced):
            return True
    return False


def classify_words(span: Span, lexicon: SoundLexicon) -> Contradiction | None:
    """Tell whether the words of `span` contradict each other. Homophones cancel out."""
    replaced, inserted = list(span.hypothesis_units), list(span.sentence_units)
    if lexicon.is_homophone(replaced, inserted):
        return None
    for unit in span.hypothesis_units:
        if homophone := next((x for x in inserted if lexicon.is_homophone([unit], [x])), None):
            replaced.remove(unit)
            inserted.remove(homophone)
    if count_negations(inserted) > count_negations(replaced) and not all(
        map(lexicon.is_word, replaced)
    ):
        inserted = [unit for unit in inserted if not count_negations([unit])]  # it may be garbled
    return find_contradiction(replaced, inserted)
