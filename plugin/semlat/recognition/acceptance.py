"""Deciding whether a grammar's sentence was said. Every recogniser calls `decide_acceptance`.

The confidence is the least of several probabilities: one for the whole sentence, one for each span
in which it differs from the unconstrained hypothesis, one against its competitors, and one
against the grammar without its target. So matching words never make up for a span that differs.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from semlat.defaults import DEFAULT_TOLERANCE
from semlat.grammar.contradictions import has_trailing_negation, is_number_word
from semlat.grammar.grammar import Grammar
from semlat.grammar.meaning import Slot
from semlat.lattice import Result, Understanding, Word
from semlat.lattice.segmentation import join_words
from semlat.lattice.symbols import normalize_word
from semlat.recognition.calibration import (
    Route,
    compute_probability,
    compute_sigmoid,
    load_calibration,
)
from semlat.recognition.comparison import Comparison
from semlat.recognition.features import classify_span, classify_words, extract_features
from semlat.recognition.options import GrammarOptions
from semlat.recognition.spans import Span, find_spans, normalize_words
from semlat.search.parse import Parse

MAX_SUGGESTIONS = 3
MAX_NEGATION_PAUSE = 2.4
"""In seconds. After a longer pause, a command stands on its own."""

_CONTRADICTION_LOG_PRIOR = -1.0
"""The log odds of a contradicting sentence that loses nothing. A grammar never settles these."""
_TARGET_LOG_PRIOR = math.log(20)
"""How much likelier a sentence is for being the one that the application expects."""
_TIE_BREAK = 1e-3
"""So that of two meanings with equal scores, neither reaches a confidence of 0.5."""


class _Bound(NamedTuple):
    """An upper bound on the confidence, and the reason to give if it causes a rejection."""

    probability: float
    reason: str


def decide_acceptance(
    comparison: Comparison, grammar: Grammar, route: Route, options: GrammarOptions
) -> Understanding:
    """Accept the sentence of `comparison` if its confidence reaches the threshold.

    Args:
        comparison: The sentence, the unconstrained hypothesis and their scores.
        grammar: The grammar that has the sentence.
        route: Selects the calibration.
        options: Gives the threshold and the tolerance.
    """
    sentence_bound, span_bounds = _judge_spans(comparison, grammar.unrestricted, route, options)
    bounds = [*span_bounds, _judge_competitors(comparison), sentence_bound]
    bounds.append(_Bound(compute_sigmoid(comparison.background_gap), "unclear"))
    if comparison.target_loss > 0:
        logit = _TARGET_LOG_PRIOR - options.loss_scale * comparison.target_loss
        bounds.insert(0, _Bound(compute_sigmoid(logit), "target"))
    confidence, reason = min(bounds, key=lambda bound: bound.probability)
    differences = [
        _describe_difference(span, bound, comparison)
        for span, bound in zip(comparison.spans, span_bounds, strict=True)
    ]
    if confidence < options.min_confidence:
        sentences: list[Sequence[str]] = [comparison.parse.words]
        sentences += [competitor.words for competitor in comparison.competitors if competitor.parse]
        return build_rejection(reason, options, sentences, confidence, differences)
    slots = [
        describe_slot(slot, comparison.sentence)
        | {"confidence": round(_judge_slot(slot, comparison, sentence_bound, span_bounds), 4)}
        for slot in comparison.parse.slots
    ]
    parse = comparison.parse
    return Understanding(
        True, confidence, parse.meaning, slots, parse.tree, differences=differences
    )


def build_rejection(
    reason: str,
    options: GrammarOptions,
    closest_sentences: Sequence[Sequence[str]] = (),
    confidence: float = 0.0,
    differences: Sequence[dict[str, Any]] = (),
) -> Understanding:
    """`confidence` and `differences` are those of the first of `closest_sentences`."""
    suggestions = list(dict.fromkeys(map(join_words, closest_sentences)))[:MAX_SUGGESTIONS]
    return Understanding(
        in_grammar=False,
        confidence=confidence,
        closest=suggestions[0] if suggestions else None,
        threshold=options.min_confidence,
        differences=differences,
        reason=reason,
        suggestions=suggestions,
    )


def reject_after_negation(result: Result, previous: Result, options: GrammarOptions) -> Result:
    """Reject a command that follows rejected speech such as "do not" after only a short pause.

    The same holds for one that may be the rest of a number, as after "two thousand".
    """
    units = [unit for _, unit in normalize_words(previous.spoken_words)]
    if not (result.understanding.in_grammar and previous.lattice.is_rejected and units):
        return result
    pause = (result.words[0].start or 0.0) - (previous.words[-1].end or 0.0)
    if pause > MAX_NEGATION_PAUSE or not options.min_confidence:
        return result
    if has_trailing_negation(units):
        reason = "negation"
    elif _is_number_split(units, result.spoken_words):
        reason = "number"
    else:
        return result
    rejection = build_rejection(reason, options, [result.spoken_words])
    rejection = replace(rejection, word_confidences=result.understanding.word_confidences)
    return Result(replace(result.lattice, understanding=rejection), result.path)


def _is_number_split(previous_units: Sequence[str], words: Sequence[str]) -> bool:
    before = [unit for unit in previous_units if unit != "and"][-1:]
    after = [unit for _, unit in normalize_words(words)][:1]
    return sum(map(is_number_word, before + after)) == 2


def build_result(
    utterance_id: str, words: Sequence[Word], score: float, understanding: Understanding
) -> Result:
    """A result of one path, whose words keep their own confidences."""
    understanding = replace(understanding, word_confidences=[word.confidence for word in words])
    return Result.from_words(utterance_id, words, score, understanding)


def replace_parse(
    understanding: Understanding, parse: Parse, words: Sequence[Word]
) -> Understanding:
    """Take the meaning from `parse`, whose free text is spelled differently."""
    confidences = {slot["name"]: slot["confidence"] for slot in understanding.slots}
    slots = [
        describe_slot(slot, words)
        | {"confidence": confidences.get(slot.name, understanding.confidence)}
        for slot in parse.slots
    ]
    return replace(understanding, meaning=parse.meaning, slots=slots, tree=parse.tree)


def describe_slot(slot: Slot, words: Sequence[Word]) -> dict[str, Any]:
    """The JSON fields of `slot`, whose span indexes `words`."""
    times = _get_times(words[slot.begin : slot.end])
    return {"name": slot.name, "value": slot.value, "text": slot.text, **times}


def _judge_spans(
    comparison: Comparison, grammar: Grammar, route: Route, options: GrammarOptions
) -> tuple[_Bound, list[_Bound]]:
    """A bound for the whole sentence, and one for each span."""
    calibration = load_calibration(route)
    features = extract_features(comparison, grammar, options.loss_scale)
    sentence_bound = _Bound(compute_probability(features.sentence, calibration.sentence), "unclear")
    span_bounds = []
    for span, span_features in zip(comparison.spans, features.spans, strict=True):
        probability = compute_probability(span_features, calibration.span)
        if comparison.is_requested_correction(span):
            probability = compute_sigmoid(DEFAULT_TOLERANCE - span_features.loss)
        if contradiction := classify_span(span, comparison, grammar):
            limit = compute_sigmoid(_CONTRADICTION_LOG_PRIOR - span_features.loss)
            probability = min(probability, limit)
        span_bounds.append(_Bound(probability, contradiction or _get_edit_kind(span)))
    return sentence_bound, span_bounds


def _get_edit_kind(span: Span) -> str:
    if not span.sentence_units:
        return "extra words"
    return "other words" if span.hypothesis_units else "missing words"


def _judge_competitors(comparison: Comparison) -> _Bound:
    """The sentence's posterior among other meanings and contradicting hypotheses."""
    gaps: dict[str, float] = {}
    for gap, words, parse in comparison.competitors:
        if parse:
            gaps.setdefault(_get_meaning_key(parse), gap)
        elif any(
            classify_words(x, comparison.lexicon) for x in find_spans(words, comparison.parse.words)
        ):
            gaps.setdefault(" ".join(words), gap)
    gaps.pop(_get_meaning_key(comparison.parse), None)
    return _Bound(_compute_posterior(list(gaps.values())), "ambiguous")


def _judge_slot(
    slot: Slot, comparison: Comparison, sentence_bound: _Bound, span_bounds: Sequence[_Bound]
) -> float:
    """Only the spans and competitors that concern `slot` count against it."""
    probabilities = [
        bound.probability
        for span, bound in zip(comparison.spans, span_bounds, strict=True)
        if span.sentence_range.start <= slot.end and slot.begin <= span.sentence_range.stop
    ]
    gap = min(_iterate_slot_gaps(slot, comparison), default=math.inf)
    return min(sentence_bound.probability, _compute_posterior([gap]), *probabilities)


def _iterate_slot_gaps(slot: Slot, comparison: Comparison) -> Iterator[float]:
    for gap, _, parse in comparison.competitors:
        is_other_meaning = parse and _get_meaning_key(parse) != _get_meaning_key(comparison.parse)
        if parse and is_other_meaning and all(other[:2] != slot[:2] for other in parse.slots):
            yield gap


def _compute_posterior(gaps: Sequence[float]) -> float:
    return 1 / (1 + sum(math.exp(_TIE_BREAK - max(gap, 0.0)) for gap in gaps))


def _get_meaning_key(parse: Parse) -> str:
    """Without a meaning, the words are what must be right. Free text is not judged."""
    if free_indices := parse.free_text_indices:
        return normalize_word(
            repr([x for index, x in enumerate(parse.words) if index not in free_indices])
        )
    return normalize_word(repr(parse.meaning or parse.tokens))


def _describe_difference(span: Span, bound: _Bound, comparison: Comparison) -> dict[str, Any]:
    replaced = [comparison.hypothesis[index] for index in span.hypothesis_range]
    inserted = [comparison.sentence[index] for index in span.sentence_range]
    return {
        "hypothesis": join_words(word.word for word in replaced),
        "sentence": join_words(word.word for word in inserted),
        "kind": bound.reason,
        "confidence": round(bound.probability, 4),
        **_get_times(replaced or inserted),
    }


def _get_times(words: Sequence[Word]) -> dict[str, float | None]:
    start, end = (words[0].start, words[-1].end) if words else (None, None)
    return {"start": start and round(start, 4), "end": end and round(end, 4)}
