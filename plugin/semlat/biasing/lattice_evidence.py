"""Evidence from a lattice's or an N-best list's other paths, where there are no emissions."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from semlat.arrays import Floats
from semlat.biasing.arcs import BIAS
from semlat.biasing.decision import load_decision_model
from semlat.biasing.evidence import Evidence, collect_text_evidence
from semlat.biasing.first_pass import FirstPass
from semlat.biasing.hotwords import Hotwords
from semlat.biasing.spoken_forms import normalize_text
from semlat.lattice import posteriors
from semlat.lattice.timing import estimate_arc_spans

MIN_TEXT_LOG_ODDS = -9.0
"""Candidates below this on their text alone are not looked up in the lattice."""

_MIN_POSTERIOR = 1e-5


class _WordPosteriors:
    """The posterior of a normalised word near a range of the best path's words."""

    def __init__(self, first_pass: FirstPass) -> None:
        lattice = first_pass.lattice
        self._lattice = lattice
        self._word_arcs = first_pass.word_arcs
        self._posteriors = posteriors(lattice.with_weights({BIAS: 0.0}))  # a bonus is no evidence
        self._starts, self._ends = estimate_arc_spans(lattice, self._posteriors)
        self._labels: dict[str, list[int]] = defaultdict(list)
        for label, word in enumerate(lattice.vocabulary):
            for spoken_word in normalize_text(word):
                self._labels[spoken_word].append(label)

    def compute_minimum(self, words: Sequence[str], first_index: int, last_index: int) -> float:
        """Return the lowest posterior of `words` within the time of those best-path words."""
        if not all(word in self._labels for word in words):
            return 0.0
        is_near = self._ends > self._starts[self._word_arcs[first_index]]
        is_near &= self._starts < self._ends[self._word_arcs[last_index]]
        totals = np.bincount(
            self._lattice.label[is_near], self._posteriors[is_near], len(self._lattice.vocabulary)
        )
        return min(1.0, *(float(totals[self._labels[word]].sum()) for word in words))


def split_by_evidence(
    first_passes: Sequence[FirstPass], hotwords: Hotwords
) -> Iterator[tuple[str, Evidence]]:
    """Yield the "lattice" evidence of utterances with several paths, and the others' "text"."""
    evidence = collect_text_evidence([first_pass.words for first_pass in first_passes], hotwords)
    spans = evidence.spans
    utterance_ids = spans.units.utterance_ids[spans.first_units[evidence.candidates.span_ids]]
    has_alternatives = np.array([x.has_alternatives for x in first_passes])[utterance_ids]
    if has_alternatives.any():
        log_odds = load_decision_model("text").compute_log_odds(evidence)[has_alternatives]
        yield "lattice", _add_features(evidence.select(has_alternatives), log_odds, first_passes)
    if not has_alternatives.all():
        yield "text", evidence.select(~has_alternatives)


def _add_features(
    evidence: Evidence, text_log_odds: Floats, first_passes: Sequence[FirstPass]
) -> Evidence:
    """Add the posteriors of the old and new words, and the text model's `text_log_odds`."""
    is_retained = (text_log_odds > MIN_TEXT_LOG_ODDS) | evidence.candidates.is_exact
    evidence = evidence.select(is_retained)
    spans, hotwords, candidates, features = evidence
    tables: dict[int, _WordPosteriors] = {}
    values = np.zeros((2, len(candidates.span_ids)))
    for index in np.flatnonzero(~candidates.is_exact).tolist():
        span = candidates.span_ids[index]
        units = [spans.first_units[span], spans.last_units[span]]
        utterance_index = int(spans.units.utterance_ids[units[0]])
        if utterance_index not in tables:
            tables[utterance_index] = _WordPosteriors(first_passes[utterance_index])
        old_words = spans.spoken_words[
            spans.phrases.word_begins[span] : spans.phrases.word_ends[span]
        ]
        new_words = hotwords.spoken_texts[candidates.form_ids[index]].split()
        first_index, last_index = spans.units.word_indices[units].tolist()
        for row, words in enumerate((old_words, new_words)):
            values[row, index] = tables[utterance_index].compute_minimum(
                words, first_index, last_index
            )
    old_posteriors, new_posteriors = values
    new_features = {
        "text_log_odds": text_log_odds[is_retained],
        "old_error_logprob": np.log(np.maximum(1 - old_posteriors, _MIN_POSTERIOR)),
        "new_is_in_lattice": new_posteriors > 0,
        "new_log_posterior": np.log(np.maximum(new_posteriors, _MIN_POSTERIOR)),
    }
    return evidence._replace(features=features | new_features)
