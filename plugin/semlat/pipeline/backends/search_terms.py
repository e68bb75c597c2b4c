"""The hotwords that steer a beam search, and the report of what they changed."""

import itertools
import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from semlat.biasing.arcs import BIAS
from semlat.biasing.hotwords import Hotwords
from semlat.biasing.replacements import Replacement
from semlat.biasing.scorer import HotwordScorer
from semlat.biasing.spoken_forms import normalize_text
from semlat.frontends.sequence import SequenceModel
from semlat.lattice import Lattice, Result
from semlat.lattice.core import REPLACEMENTS
from semlat.lattice.transcripts import find_differences
from semlat.pipeline.rescorer import RescoringTrace
from semlat.stepwise.hotwords import HotwordTokenScorer

_MIN_PROBABILITY = 1e-4
_MAX_CACHED_LISTS = 2


class SearchTerms:
    """Each utterance's list from `source`, together with the terms of its context."""

    def __init__(self, source: HotwordScorer, model: SequenceModel) -> None:
        self._source = source
        self._model = model
        self._get_scorer = lru_cache(_MAX_CACHED_LISTS)(self._create_scorer)
        self._get_terms = lru_cache(_MAX_CACHED_LISTS)(self._index_terms)

    def __reduce__(self) -> tuple[type, tuple[HotwordScorer, SequenceModel]]:
        return type(self), (self._source, self._model)

    def get_scorer(self, id: str) -> HotwordTokenScorer | None:
        return self._get_scorer(self._source.get_list(id))

    def add_replacements(self, trace: RescoringTrace) -> Lattice:
        """Return `trace.result`, with the terms that the search chose among its replacements."""
        lattice = trace.scored
        best = Result.from_best_path(lattice)
        old_words = Result.from_best_path(lattice.with_weights({BIAS: 0.0})).spoken_words
        new_words = best.spoken_words
        old_keys, new_keys = (
            [" ".join(normalize_text(word)) for word in words] for words in (old_words, new_words)
        )
        entries = list(trace.result.metadata.get(REPLACEMENTS, ()))
        final_text = f" {Result.from_best_path(trace.result).text} "
        for old_span, span in find_differences(old_keys, new_keys):
            terms = self._get_terms(self._source.get_list(lattice.recording or lattice.id))
            if span.start == span.stop or not (term := _find_term(terms, new_keys, span)):
                continue
            words = best.words[span]
            confidence = min(word.confidence for word in words)
            log_odds = math.log(
                max(confidence, _MIN_PROBABILITY) / max(1 - confidence, _MIN_PROBABILITY)
            )
            replacement = Replacement(
                span.start,
                tuple(old_words[old_span]),
                tuple(new_words[span]),
                term[0],
                log_odds,
                log_odds,
                term[1],
                "chosen in the beam search, with the term's bonus",
                round(words[0].start or 0.0, 4),
                round(words[-1].end or 0.0, 4),
            )
            later = [x for x in entries if _overlaps(x, span)]
            entry = _compose_replacements(replacement.to_json(), later, new_words, span)
            if f" {entry['new']} " in final_text:
                entries = [*(x for x in entries if x not in later), entry]
        entries.sort(key=lambda entry: entry["word_index"])
        return trace.result.with_fields(metadata={**trace.result.metadata, REPLACEMENTS: entries})

    def _create_scorer(self, listed: Hotwords | None) -> HotwordTokenScorer | None:
        context = self._source.context_terms
        hotwords = context.with_terms(listed.terms) if context and listed else listed or context
        if not hotwords:
            return None
        return HotwordTokenScorer(hotwords, self._model.speller, scale=self._model.hotword_scale)

    def _index_terms(self, listed: Hotwords | None) -> dict[str, tuple[str, str]]:
        """Map each spoken form to its term and that term's source."""
        return {
            text: (hotwords.terms[term_id].text, source)
            for source, hotwords in (("context", self._source.context_terms), ("list", listed))
            if hotwords
            for text, term_id in zip(hotwords.spoken_texts, hotwords.term_ids.tolist(), strict=True)
        }


def _find_term(
    terms: Mapping[str, tuple[str, str]], words: Sequence[str], span: slice
) -> tuple[str, str] | None:
    """Return the term of the longest form in `words` that overlaps `span`."""
    bounds = itertools.product(range(span.stop), range(span.start + 1, len(words) + 1))
    texts = sorted((" ".join(words[begin:end]) for begin, end in bounds), key=len, reverse=True)
    forms = (x for text in texts for x in (text, text.removesuffix("s").removesuffix("'")))
    return next((terms[form] for form in forms if form in terms), None)


def _get_end_index(entry: Mapping[str, Any]) -> int:
    return int(entry["word_index"]) + len(entry["old"].split())


def _overlaps(entry: Mapping[str, Any], span: slice) -> bool:
    return bool(entry["word_index"] < span.stop and _get_end_index(entry) > span.start)


def _compose_replacements(
    first: dict[str, Any], later: Sequence[Mapping[str, Any]], words: Sequence[str], span: slice
) -> dict[str, Any]:
    """Return one entry for `first`, which wrote `span` of `words`, and for `later` edits to it."""
    if not later:
        return first
    begin = min(span.start, later[0]["word_index"])
    end = max(span.stop, _get_end_index(later[-1]))
    new_words = list(words[:end])
    for entry in reversed(later):
        new_words[entry["word_index"] : _get_end_index(entry)] = entry["new"].split()
    old_words = [*words[begin : span.start], *first["old"].split(), *words[span.stop : end]]
    return first | {
        "old": " ".join(old_words),
        "new": " ".join(new_words[begin:]),
        "term": later[0]["term"],
        "word_index": begin,
        "start": min(first["start"], later[0]["start"]),
        "end": max(first["end"], later[-1]["end"]),
    }
