"""Attributing the scores of changed words to knowledge sources and context words."""

import heapq
import math
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from semlat.arrays import Ints
from semlat.lattice import Lattice
from semlat.lattice.core import HOTWORD
from semlat.lattice.symbols import is_special_symbol
from semlat.lattice.transcripts import compute_spoken_mask, find_differences, find_transcript_path
from semlat.report.account import Change, Reason, SupportingWord, WordReasons
from semlat.semantics.activity import ActivityScorer
from semlat.semantics.attribution import CONTEXT, Attribution, Contributions, DocumentAttribution
from semlat.semantics.dictionary import Dictionary
from semlat.semantics.scorer import SemanticScorer

_MIN_SCORE = 0.05
_MIN_CONTRIBUTION = 0.02
_MIN_COUNT = 0.05
_MAX_LISTED_ITEMS = 3
"""Applies to a reason's supporting words, primitives and utterance ids."""
_PRECEDING_WORDS = {"selection": 2, "usage": 1}


class ChangeExplainer:
    """Explains the changed words of `document`, the lattices that the scorers received."""

    def __init__(
        self,
        document: Sequence[Lattice],
        semantic: SemanticScorer | None,
        activity: ActivityScorer | None,
    ) -> None:
        self._document = document
        self._semantic = semantic
        self._activity = activity

    def explain_changes(
        self,
        position: int,
        scored: Lattice,
        columns: Collection[str],
        weights: Mapping[str, float],
        before: Sequence[str],
        after: Sequence[str],
    ) -> list[Change]:
        """Explain each differing span. `scored` is lattice `position` with `columns` added."""
        old_arcs, new_arcs = (_find_word_arcs(scored, words) for words in (before, after))
        if old_arcs is None or new_arcs is None:
            return []
        attribution = self._attribution[position] if self._attribution else None

        def explain_word(words: Sequence[str], arcs: Ints, index: int) -> WordReasons:
            reasons = self._explain_activity(words, index, weights)
            arc = int(arcs[index])
            for column in columns:
                weight = weights.get(column, 0.0)
                if abs(score := weight * float(scored.scores[column][arc])) >= _MIN_SCORE:
                    detail = (
                        self._describe_column(attribution, column, weight, words[index], arc)
                        if attribution
                        else {}
                    )
                    reasons.append({"column": column, "score": score, **detail})
            return WordReasons(
                word=words[index], reasons=sorted(reasons, key=lambda reason: -reason["score"])
            )

        return [
            Change(
                before=[
                    explain_word(before, old_arcs, index)
                    for index in range(old_span.start, old_span.stop)
                ],
                after=[
                    explain_word(after, new_arcs, index)
                    for index in range(new_span.start, new_span.stop)
                ],
            )
            for old_span, new_span in find_differences(before, after)
        ]

    @cached_property
    def _attribution(self) -> DocumentAttribution | None:
        return DocumentAttribution(self._semantic, self._document) if self._semantic else None

    def _describe_column(
        self, attribution: Attribution, column: str, weight: float, word: str, arc: int
    ) -> Reason:
        if self._semantic is None or column not in self._semantic.columns:
            return {}
        if column == "cache":
            mentions = attribution.count_mentions(arc)
            utterance_ids = [
                None if position == CONTEXT else self._document[position].id
                for position in heapq.nlargest(_MAX_LISTED_ITEMS, mentions, mentions.__getitem__)
                if mentions[position] >= _MIN_COUNT
            ]
            return {"count": math.fsum(mentions.values()), "places": utterance_ids}
        if column in _PRECEDING_WORDS:
            return {"preceding": attribution.get_preceding_words(arc, _PRECEDING_WORDS[column])}
        if attribute := {
            "topic": attribution.attribute_topic,
            "association": attribution.attribute_association,
        }.get(column):
            return _find_supporting_words(self._semantic.dictionary, word, attribute(arc), weight)
        return {}

    def _explain_activity(
        self, words: Sequence[str], index: int, weights: Mapping[str, float]
    ) -> list[Reason]:
        """Return the part of the mean pairwise activity from pairs that contain `words[index]`."""
        others = [
            word for word in (*words[:index], *words[index + 1 :]) if not is_special_symbol(word)
        ]
        if self._activity is None or is_special_symbol(words[index]) or not others:
            return []
        dictionary = self._activity.dictionary
        column = self._activity.column
        lemmas = dictionary.lexicon.lemma[[*map(dictionary.lexicon.find_id, others)]]
        scores = dictionary.compute_associations([words[index], *others])[0, 1:]
        contributions = Contributions.from_terms(lemmas, scores / math.comb(len(others) + 1, 2))
        weight = weights.get(column, 0.0)
        if abs(score := weight * float(contributions.scores.sum())) < _MIN_SCORE:
            return []
        detail = _find_supporting_words(dictionary, words[index], contributions, weight)
        return [{"column": column, "score": score, **detail}]


def explain_replacements(
    replacements: Sequence[Mapping[str, Any]], weights: Mapping[str, float]
) -> list[Change]:
    """Return a change for each hotword replacement, given in the form of `Replacement.to_json`."""
    template = "{term}, from the {source}, with confidence {confidence:.2f}: {reason}"
    changes = []
    for entry in replacements:
        score = weights[HOTWORD] * entry["score"]
        reason = Reason(column=HOTWORD, score=score, replacement=template.format_map(entry))
        before = WordReasons(word=entry["old"], reasons=[])
        after = WordReasons(word=entry["new"], reasons=[reason])
        changes.append(Change(before=[before], after=[after]))
    return changes


def _find_word_arcs(lattice: Lattice, words: Sequence[str]) -> Ints | None:
    path = find_transcript_path(lattice, words)
    return None if path is None else path[compute_spoken_mask(lattice)[path]]


def _find_supporting_words(
    dictionary: Dictionary, word: str, contributions: Contributions, weight: float
) -> Reason:
    """List the context words with the largest contributions of the same sign as the total."""
    scores = weight * contributions.scores.astype(np.float64)
    total = float(scores.sum())
    aligned_scores = scores * np.sign(total)
    supporting_words = []
    candidates = np.flatnonzero(aligned_scores >= _MIN_CONTRIBUTION)
    for index in candidates[
        np.argsort(-aligned_scores[candidates], kind="stable")[:_MAX_LISTED_ITEMS]
    ]:
        other = dictionary.lexicon.words[contributions.lemmas[index]]
        primitives = _find_shared_primitives(dictionary, word, other)
        supporting_words.append(
            SupportingWord(word=other, share=float(scores[index]), primitives=primitives)
        )
    return {
        "witnesses": supporting_words,
        "rest": total - sum(entry["share"] for entry in supporting_words),
    }


def _find_shared_primitives(dictionary: Dictionary, word: str, other: str) -> list[str]:
    if dictionary.lemma(word) == dictionary.lemma(other):
        return []
    lemma_counts = _count_lemmas_by_primitive(dictionary)
    ids = dictionary.lexicon.ids
    shared = dictionary.primitives(word) & dictionary.primitives(other)
    rarest = sorted(shared, key=lambda primitive: (lemma_counts[ids[primitive]], primitive))
    # Thousands of words share each class, so a class is listed only as a fallback.
    return [primitive for primitive in rarest if not primitive.startswith("<class:")][
        :_MAX_LISTED_ITEMS
    ] or rarest[:1]


@lru_cache(1)
def _count_lemmas_by_primitive(dictionary: Dictionary) -> Ints:
    """Return the number of lemmas that have each primitive."""
    return np.bincount(dictionary.primitive_matrix.column)
