"""The features on which a candidate is judged. docs/hotwords.md describes each group."""

import math
from typing import NamedTuple

import numpy as np

from semlat.arrays import (
    Array,
    Bools,
    Floats,
    Ints,
    compute_prefix_sums,
    compute_row_splits,
    concatenate_ranges,
)
from semlat.biasing.candidates import Candidates
from semlat.biasing.context_scores import score_contexts
from semlat.biasing.frame_evidence import TokenInventory, score_phrases
from semlat.biasing.hotwords import Hotwords
from semlat.biasing.prefix_tree import ABSENT
from semlat.biasing.spans import Spans
from semlat.biasing.vocabulary import COMMON_LOGPROB, UNKNOWN_LOGPROB, WordTable, load_vocabulary
from semlat.jit import kernel

Features = dict[str, Array]

MIN_LIST_SIZE = 50
"""Shorter lists are judged as if they had this many terms: the fit has seen none shorter."""

_MIN_SPAN_SCORE = -12.0
"""The first pass chose the span, so a lower score only means that normalisation changed it."""
_MAX_SCORE_GAP = 60.0
_SIBILANT_LETTERS = [ord(letter) for letter in "sxz"]
_PROBABILITY_FLOOR = 0.01
_COVERAGE_PSEUDOCOUNT = 0.5


class _WordSummary(NamedTuple):
    """Statistics of ranges of a word table."""

    word_count: Floats
    letter_count: Floats
    logprob: Floats
    min_logprob: Floats
    unknown_count: Floats
    non_dictionary_count: Floats
    number_count: Floats


def compute_word_features(spans: Spans, hotwords: Hotwords, candidates: Candidates) -> Features:
    """Compute the features that need neither emissions nor the rest of the document.

    "Old" and "new" are the words of the span and of the form, less those that they share.
    """
    span_ids, form_ids = candidates.span_ids, candidates.form_ids
    phrases, forms = spans.phrases, hotwords.forms
    old_begins, old_ends = find_old_words(spans, candidates)
    old = _WordSummary(*_summarize_words(spans.words, old_begins, old_ends))
    form_begins, form_ends = forms.word_begins[form_ids], forms.word_ends[form_ids]
    new_begins = form_begins + candidates.prefix_word_counts
    new_ends = form_ends - candidates.suffix_word_counts
    new = _WordSummary(*_summarize_words(forms.words, new_begins, new_ends))
    form = _WordSummary(*_summarize_words(forms.words, form_begins, form_ends))

    utterance_ids = spans.units.utterance_ids[spans.first_units[span_ids]]
    utterance_units = np.searchsorted(spans.units.utterance_ids, utterance_ids[:, None] + [0, 1])
    lm = load_vocabulary().lm
    old_context, new_context = score_contexts(
        lm.trie, lm.context, phrases, forms, span_ids, form_ids, spans.word_splits[utterance_units]
    )

    listed_counts = compute_row_splits(_find_listed_words(spans, candidates))
    has_listed_word = listed_counts[old_ends] > listed_counts[old_begins]

    is_stem = spans.is_stem[span_ids]
    last_word_ends = spans.words.text_splits[phrases.word_ends[span_ids]]
    is_possessive = spans.words.text[last_word_ends - 2] == ord("'")
    is_possessive &= spans.words.text[last_word_ends - 1] == ord("s")
    ends_in_sibilant = np.isin(forms.words.text[forms.text_ends[form_ids] - 1], _SIBILANT_LETTERS)
    span_lengths = (phrases.text_ends - phrases.text_begins)[span_ids]
    form_lengths = forms.text_ends[form_ids] - forms.text_begins[form_ids]
    shared_lengths = candidates.prefix_letter_counts
    changed_length = np.maximum(new.letter_count, 2)
    list_size = math.log(max(len(hotwords), MIN_LIST_SIZE))
    return {
        "letter_distance": np.sqrt(candidates.letter_distances),
        "phone_distance": np.sqrt(candidates.phone_distances),
        "channel_distance": candidates.channel_distances,
        "letter_error_rate": np.minimum(candidates.letter_distances / changed_length, 1),
        "phone_error_rate": np.minimum(candidates.phone_distances / changed_length, 1),
        "changes_first_letter": (shared_lengths == 0) & (candidates.suffix_word_counts == 0),
        "adds_ending": shared_lengths == span_lengths,
        "removes_ending": shared_lengths == form_lengths,
        "old_length": np.log(np.maximum(old.letter_count, 1)),
        "new_length": np.log(changed_length),
        "form_length": np.log(form.letter_count),
        "form_word_count": np.minimum(form.word_count, 3),
        "shared_information": np.minimum(new.logprob - form.logprob, 15),
        "old_word_count": old.word_count,
        "new_word_count": new.word_count,
        "inserts_word": old.word_count == 0,
        "deletes_word": new.word_count == 0,
        "changes_number": (old.number_count > 0) & (new.number_count > 0),
        "old_logprob": np.maximum(old.logprob, -25),
        "old_min_logprob": old.min_logprob,
        "old_is_unknown": old.unknown_count > 0,
        "old_is_not_in_dictionary": (old.non_dictionary_count > 0)
        & (old.min_logprob < COMMON_LOGPROB),
        "old_is_listed": has_listed_word,
        "old_context": old_context,
        "new_logprob": np.maximum(new.logprob, UNKNOWN_LOGPROB),
        "new_is_unknown": new.unknown_count > 0,
        "new_is_in_dictionary": new.non_dictionary_count == 0,
        "new_context": new_context,
        "is_part": hotwords.is_part[form_ids],
        "is_plural": is_stem & ~is_possessive,
        "is_possessive": is_stem & is_possessive,
        "drops_possessive": is_possessive & ~is_stem & ~ends_in_sibilant,
        "list_size": np.full(len(span_ids), list_size),
    }


def compute_frame_features(
    spans: Spans,
    hotwords: Hotwords,
    candidates: Candidates,
    inventory: TokenInventory,
    scores: Floats,
    word_frames: Ints,
) -> Features:
    """Compare the CTC forward scores of each span and form, for the spans of one utterance.

    Args:
        scores: The utterance's logits, by frame and token.
        word_frames: Each word's begin and end frames, with shape (word count, 2). A span is
            scored from the end of the word before it to the begin of the word after it.
    """
    gap_begins = np.append(0, word_frames[:, 1])
    gap_ends = np.append(word_frames[:, 0], len(scores))
    frame_begins = gap_begins[spans.units.word_indices[spans.first_units]]
    frame_ends = gap_ends[spans.units.word_indices[spans.last_units] + 1]
    frame_ranges = np.clip(np.column_stack((frame_begins, frame_ends)), 0, len(scores))
    scored_spans, span_ranks = np.unique(candidates.span_ids, return_inverse=True)
    span_ids = np.concatenate((scored_spans, candidates.span_ids))
    form_ids = np.concatenate((np.full(len(scored_spans), ABSENT), candidates.form_ids))
    likelihoods = inventory.compute_likelihoods(scores)
    phrase_scores = score_phrases(
        likelihoods,
        inventory.tree,
        spans.phrases,
        hotwords.forms,
        span_ids,
        form_ids,
        frame_ranges[span_ids],
    )
    old_scores = np.maximum(phrase_scores[span_ranks], _MIN_SPAN_SCORE)
    gaps = np.clip(old_scores - phrase_scores[len(scored_spans) :], -5, _MAX_SCORE_GAP)
    normalizers = compute_prefix_sums(np.log(likelihoods.sum(axis=0)))
    range_normalizers = np.diff(normalizers[frame_ranges[candidates.span_ids]])[:, 0]
    return {
        "score_gap": gaps,
        "compressed_score_gap": np.sqrt(np.maximum(gaps, 0) + 1),
        "old_score": old_scores,
        "old_surprisal": np.sqrt(np.maximum(range_normalizers - old_scores, 0)),
        "has_character_tokens": np.full(len(gaps), inventory.has_characters),
        # The model's own bias against an unusual spelling is part of the score gap.
        "new_letter_logprob": hotwords.letter_logprobs[candidates.form_ids],
    }


def compute_coverage(spans: Spans, candidates: Candidates) -> Floats:
    """Return the log ratio of listed to unlisted rare words outside each candidate's span.

    A list that has the other rare words of an utterance probably has this one too.
    """
    is_listed = _find_listed_words(spans, candidates)
    words = spans.words
    is_covered = is_listed & (words.logprobs < COMMON_LOGPROB)
    is_uncovered = ~is_listed & words.is_in_dictionary & (words.logprobs < COMMON_LOGPROB - 1)
    begins = spans.phrases.word_begins[candidates.span_ids]
    ends = spans.phrases.word_ends[candidates.span_ids]
    covered, uncovered = (
        totals[-1] - totals[ends] + totals[begins] + _COVERAGE_PSEUDOCOUNT
        for totals in map(compute_row_splits, (is_covered, is_uncovered))
    )
    return np.asarray(np.log(covered / uncovered))


def find_nonwords(features: Features) -> Bools:
    """Mark the candidates that replace a word which no list or lexicon has."""
    is_unknown = features["old_is_unknown"] & features["old_is_not_in_dictionary"]
    return np.asarray(is_unknown & ~features["old_is_listed"])


def compute_document_features(spans: Spans, hotwords: Hotwords, candidates: Candidates) -> Features:
    """Compute the features that use the document's capitals, punctuation and repetitions."""
    span_ids, form_ids = candidates.span_ids, candidates.form_ids
    units = spans.units
    first_units, last_units = spans.first_units[span_ids], spans.last_units[span_ids]
    old_begins, old_ends = find_old_words(spans, candidates)
    word_units = np.repeat(np.arange(len(units.begins)), np.diff(spans.word_splits))

    def count_old_words(unit_values: Array) -> Ints:
        totals = compute_row_splits(unit_values[word_units])
        return np.asarray(totals[old_ends] - totals[old_begins])

    is_initial = np.diff(units.sentence_ids, prepend=-1) != 0
    is_capitalized = units.is_capitalized.astype(bool)
    is_name = is_capitalized & ~is_initial
    is_cased = 0 < np.count_nonzero(is_name) < 0.8 * np.count_nonzero(~is_initial)
    separator_counts = compute_row_splits(units.separators)

    is_exact = candidates.is_exact
    term_ids = hotwords.term_ids[form_ids]
    form_counts = np.bincount(form_ids[is_exact], minlength=len(hotwords.term_ids))[form_ids]
    term_counts = np.bincount(term_ids[is_exact], minlength=len(hotwords))[term_ids]
    keys = candidates.old_keys * len(hotwords.term_ids) + form_ids
    _, pair_ids, pair_counts = np.unique(keys, return_inverse=True, return_counts=True)
    is_padded_name = np.pad(is_name[word_units], 1)
    return {
        "old_is_capitalized": is_cased & (count_old_words(is_name) > 0),
        "old_is_lower_case": is_cased & (count_old_words(is_capitalized) == 0),
        "neighbour_is_capitalized": is_cased
        & (is_padded_name[old_begins] | is_padded_name[old_ends + 1]),
        "old_has_digit": count_old_words(units.has_digit) > 0,
        "has_inner_punctuation": separator_counts[last_units] > separator_counts[first_units],
        "form_count": np.log1p(form_counts),
        "term_occurs": term_counts > 0,
        "old_count": np.log(pair_counts[pair_ids]),
        "document_length": np.full(len(span_ids), np.log(np.clip(len(word_units), 200, 10_000))),
    }


def compute_support_features(
    spans: Spans, hotwords: Hotwords, candidates: Candidates, log_odds: Floats
) -> Features:
    """Compare each candidate's first-stage `log_odds` with those of related candidates.

    Each feature is the log ratio of the best related probability to the candidate's own.
    """
    probabilities = np.exp(-np.logaddexp(0, -log_odds)) * ~candidates.is_exact
    own_logs = np.log(probabilities + _PROBABILITY_FLOOR)

    def compute_group_maxima(keys: Ints) -> Floats:
        unique_keys, groups = np.unique(keys, return_inverse=True)
        maxima = np.full(len(unique_keys), -np.inf)
        np.maximum.at(maxima, groups, own_logs)
        return np.asarray(maxima[groups])

    begins = spans.phrases.word_begins[candidates.span_ids]
    word_counts = spans.phrases.word_ends[candidates.span_ids] - begins
    word_maxima = np.full(len(spans.spoken_words), -np.inf)
    covered_words = concatenate_ranges(begins, word_counts)
    np.maximum.at(word_maxima, covered_words, np.repeat(own_logs, word_counts))
    overlap_maxima = np.maximum.reduceat(
        word_maxima[covered_words], compute_row_splits(word_counts)[:-1]
    )
    pair_maxima = compute_group_maxima(candidates.pair_keys)
    return {
        "pair_support": pair_maxima - own_logs,
        "term_support": compute_group_maxima(hotwords.term_ids[candidates.form_ids]) - own_logs,
        "pair_competition": compute_group_maxima(candidates.old_keys) - pair_maxima,
        "overlap_competition": overlap_maxima - own_logs,
    }


def _find_listed_words(spans: Spans, candidates: Candidates) -> Bools:
    exact_spans = candidates.span_ids[candidates.is_exact & ~spans.is_stem[candidates.span_ids]]
    begins = spans.phrases.word_begins[exact_spans]
    is_listed = np.zeros(len(spans.spoken_words), bool)
    is_listed[concatenate_ranges(begins, spans.phrases.word_ends[exact_spans] - begins)] = True
    return is_listed


def find_old_words(spans: Spans, candidates: Candidates) -> tuple[Ints, Ints]:
    """Return the range of each candidate's span in the word table, less the shared words."""
    begins = spans.phrases.word_begins[candidates.span_ids] + candidates.prefix_word_counts
    ends = spans.phrases.word_ends[candidates.span_ids] - candidates.suffix_word_counts
    return begins, ends


@kernel
def _summarize_words(words: WordTable, begins: Ints, ends: Ints) -> Floats:
    """Return the rows of a `_WordSummary`."""
    summary = np.zeros((7, len(begins)))
    for column in range(len(begins)):
        for word in range(begins[column], ends[column]):
            summary[0, column] += 1
            summary[1, column] += words.text_splits[word + 1] - words.text_splits[word] - 1
            summary[2, column] += words.logprobs[word]
            summary[3, column] = min(summary[3, column], words.logprobs[word])
            summary[4, column] += words.lm_ids[word] < 0
            summary[5, column] += not words.is_in_dictionary[word]
            summary[6, column] += words.is_number[word]
    return summary
