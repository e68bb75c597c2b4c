"""The two kinds of evidence: the candidates of some spans, with all their features."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from semlat.arrays import Bools, Floats, Ints, concatenate_ranges
from semlat.biasing.candidates import Candidates, RetrievalOptions, find_candidates
from semlat.biasing.features import (
    Features,
    compute_coverage,
    compute_document_features,
    compute_frame_features,
    compute_word_features,
    find_nonwords,
)
from semlat.biasing.frame_evidence import TokenInventory
from semlat.biasing.hotwords import Hotwords
from semlat.biasing.spans import Spans

MAX_EXTRA_SPAN_WORDS = 2
"""A span may have this many more words than the list's longest form."""
TEXT_RETRIEVAL = RetrievalOptions(max_count=6, min_similarity=0.45, max_error_rate=0.4)
FRAME_RETRIEVAL = RetrievalOptions(max_count=24, min_similarity=0.3, max_error_rate=0.6)

_FRAME_INTERACTIONS = (
    ("compressed_score_gap", "old_is_not_in_dictionary"),
    ("compressed_score_gap", "old_is_nonword"),
    ("compressed_score_gap", "old_is_listed"),
    ("compressed_score_gap", "list_size"),
    ("compressed_score_gap", "has_character_tokens"),
    ("list_size", "old_is_nonword"),
    ("list_size", "new_logprob"),
)
_MAX_SCORE_GAP = 45.0
_MAX_SUFFIX_SCORE_GAP = 2.5
"""A term's plural or possessive suffix stays if the frames prefer it by more nats than this."""


class Evidence(NamedTuple):
    """`features` has one array for each name, parallel to `candidates`."""

    spans: Spans
    hotwords: Hotwords
    candidates: Candidates
    features: Features

    def select(self, selection: Bools) -> "Evidence":
        features = {name: values[selection] for name, values in self.features.items()}
        return self._replace(candidates=self.candidates.select(selection), features=features)


def collect_text_evidence(utterances: Sequence[Sequence[str]], hotwords: Hotwords) -> Evidence:
    """Collect the candidates of a document without emissions, from each utterance's words.

    Text alone never justifies changing a number, or a span that is a term or its inflection.
    """
    spans = Spans(utterances, hotwords.max_word_count + MAX_EXTRA_SPAN_WORDS)
    candidates = find_candidates(spans, hotwords, TEXT_RETRIEVAL)
    features = compute_word_features(spans, hotwords, candidates)
    features |= compute_document_features(spans, hotwords, candidates)
    range_keys = _get_range_keys(spans, candidates)
    is_excluded = np.isin(range_keys, range_keys[candidates.is_exact])
    is_excluded |= _overlaps_own_term(spans, hotwords, candidates)
    for name in ("deletes_word", "drops_possessive", "changes_number", "old_has_digit"):
        is_excluded |= features.pop(name)
    evidence = Evidence(spans, hotwords, candidates, features)
    return evidence.select(candidates.is_exact | ~is_excluded)


def collect_frame_evidence(
    words: Sequence[str],
    hotwords: Hotwords,
    inventory: TokenInventory,
    scores: Floats,
    word_frames: Ints,
) -> Evidence:
    """Collect the candidates of one utterance. See `compute_frame_features`."""
    spans = Spans([words], hotwords.max_word_count + MAX_EXTRA_SPAN_WORDS)
    candidates = find_candidates(spans, hotwords, FRAME_RETRIEVAL)
    features = compute_word_features(spans, hotwords, candidates)
    features |= compute_frame_features(spans, hotwords, candidates, inventory, scores, word_frames)
    del features["changes_number"]
    features["coverage"] = compute_coverage(spans, candidates)
    features["old_is_nonword"] = find_nonwords(features)
    for first, second in _FRAME_INTERACTIONS:
        features[f"{first} * {second}"] = features[first] * features[second]
    keys = _get_range_keys(spans, candidates) * len(hotwords.term_ids) + candidates.form_ids
    drops_suffix = np.isin(keys, keys[candidates.is_exact]) | features.pop("drops_possessive")
    is_excluded = drops_suffix & (features["score_gap"] > _MAX_SUFFIX_SCORE_GAP)
    is_excluded |= features["score_gap"] > _MAX_SCORE_GAP
    is_excluded |= features.pop("deletes_word") | _overlaps_own_term(spans, hotwords, candidates)
    evidence = Evidence(spans, hotwords, candidates, features)
    return evidence.select(candidates.is_exact | ~is_excluded)


def _get_range_keys(spans: Spans, candidates: Candidates) -> Ints:
    """Return keys that are equal for a span and its stem, and differ for all other spans."""
    first_units = spans.first_units[candidates.span_ids]
    return np.asarray(first_units * len(spans.word_splits) + spans.last_units[candidates.span_ids])


def _overlaps_own_term(spans: Spans, hotwords: Hotwords, candidates: Candidates) -> Bools:
    """Whether each candidate's span starts or ends inside an exact occurrence of its whole term.

    Such a candidate could only swallow a neighbouring word.
    """
    offsets = hotwords.term_ids[candidates.form_ids] * len(spans.word_splits)
    first_keys = offsets + spans.first_units[candidates.span_ids]
    last_keys = offsets + spans.last_units[candidates.span_ids]
    is_whole = ~hotwords.is_part[candidates.form_ids] & ~spans.is_stem[candidates.span_ids]
    is_occurrence = candidates.is_exact & is_whole
    unit_counts = (last_keys - first_keys + 1)[is_occurrence]
    covered_keys = concatenate_ranges(first_keys[is_occurrence], unit_counts)
    return np.isin(first_keys, covered_keys) | np.isin(last_keys, covered_keys)
