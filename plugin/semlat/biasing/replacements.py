"""Choosing among scored candidates, and writing the chosen terms into the transcript's words."""

import math
import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from semlat.arrays import Floats
from semlat.biasing.evidence import Evidence
from semlat.biasing.spoken_forms import UNIT_PATTERN, normalize_letters
from semlat.biasing.vocabulary import load_vocabulary
from semlat.formats.segments import WordEdit

EXACT_LOG_ODDS = 6.0
"""The score of giving the list's spelling to words that already are a spoken form of the term."""

_WHOLE_TERM_PREFERENCE = 3.0
"""Among accepted candidates, a multi-word term precedes its own parts by this many nats."""
_MAX_ACRONYM_CHARACTERS = 4
_FREQUENT_LOGPROB = -9.0
"""About 800 words, such as "will" and "mark", lie above this unigram log probability."""


@dataclass(frozen=True)
class Replacement:
    """A change to an utterance's best path.

    Attributes:
        word_index: The index of the first old word among the words of that path, less silences.
        old_words, new_words: Whole transcript words, with their punctuation.
        term: The list's entry, of which the new words may be one word or an inflection.
        log_odds: That the change corrects an error.
        score: Its value in the `hotword` column: the margin of `log_odds` over the threshold.
        source: Where the term comes from: "list", "context" or "document".
        reason: The evidence, as a phrase for the user.
        start, end: Seconds, or None if the lattice has no times.
    """

    word_index: int
    old_words: tuple[str, ...]
    new_words: tuple[str, ...]
    term: str
    log_odds: float
    score: float
    source: str
    reason: str
    start: float | None = None
    end: float | None = None

    @property
    def confidence(self) -> float:
        return 1 / (1 + math.exp(-self.log_odds))

    @property
    def word_range(self) -> range:
        return range(self.word_index, self.word_index + len(self.old_words))

    @property
    def edit(self) -> WordEdit:
        """The change, for rewriting a finished transcript."""
        return WordEdit(self.word_index, len(self.old_words), self.new_words)

    def to_json(self) -> dict[str, object]:
        """Return the fields of an entry of `replacements` in a JSON Lines result."""
        return {
            "old": " ".join(self.old_words),
            "new": " ".join(self.new_words),
            "term": self.term,
            "confidence": round(self.confidence, 4),
            "score": round(self.score, 4),
            "source": self.source,
            "reason": self.reason,
            "word_index": self.word_index,
            "start": self.start,
            "end": self.end,
        }


def choose_replacements(
    evidence: Evidence, log_odds: Floats, thresholds: Floats, source: str
) -> Iterator[tuple[int, Replacement]]:
    """Yield utterance indices with replacements that share no word.

    Candidates whose `log_odds` exceed their `thresholds` are taken greedily. Exact matches in the
    remaining words then get the list's spelling, longest first. They are yielded even if their
    text is unchanged, so that terms from other sources cannot replace them.
    """
    spans, hotwords, candidates, _ = evidence
    is_exact = candidates.is_exact
    word_counts = evidence.features["form_word_count"]
    lengths = (spans.phrases.text_ends - spans.phrases.text_begins)[candidates.span_ids]
    priorities = np.where(is_exact, lengths, log_odds + _WHOLE_TERM_PREFERENCE * (word_counts > 1))
    accepted = np.flatnonzero(is_exact | (log_odds > thresholds))
    used_words: set[tuple[int, int]] = set()
    for index in accepted[np.lexsort((-priorities[accepted], is_exact[accepted]))].tolist():
        span, form = candidates.span_ids[index], candidates.form_ids[index]
        first_unit, last_unit = spans.first_units[span], spans.last_units[span]
        utterance_index = int(spans.units.utterance_ids[first_unit])
        begin, last = spans.units.word_indices[[first_unit, last_unit]].tolist()
        covered_words = {(utterance_index, word) for word in range(begin, last + 1)}
        if not used_words.isdisjoint(covered_words):
            continue
        used_words |= covered_words
        words = spans.utterances[utterance_index]
        old_words = tuple(words[begin : last + 1])
        text = " ".join(old_words)
        text_begin = spans.units.begins[first_unit]
        text_end = len(text) - len(words[last]) + spans.units.ends[last_unit]
        text_end -= spans.units.suffix_letter_counts[last_unit] * spans.is_stem[span]
        old_text = text[text_begin:text_end]
        new_text = hotwords.written_texts[form]
        if is_exact[index]:  # a list that was cut from text may have closing quotes
            new_text = new_text.strip("'\u2019")
        if hotwords.is_caseless:
            new_text = _restore_case(new_text, old_text, words)
        new_text = _adapt_case(new_text, old_text, words)
        has_punctuation = spans.units.separators[first_unit:last_unit].any()
        if is_exact[index] and (has_punctuation or _is_ordinary_use(old_text, words)):
            new_text = old_text
        final_log_odds = EXACT_LOG_ODDS if is_exact[index] else float(log_odds[index])
        replacement = Replacement(
            begin,
            old_words,
            tuple(_join_text(text[:text_begin], new_text, text[text_end:]).split()),
            hotwords.terms[hotwords.term_ids[form]].text,
            final_log_odds,
            final_log_odds - float(thresholds[index]),
            source,
            _describe_evidence(evidence, index),
        )
        yield utterance_index, replacement


def _restore_case(term_text: str, old_text: str, utterance: Sequence[str]) -> str:
    """Write a term of an all-upper-case list in the transcript's own style."""
    if term_text == old_text.upper():
        return old_text
    if "".join(utterance).islower():
        return term_text.lower()
    is_acronym = len(term_text) <= _MAX_ACRONYM_CHARACTERS and not old_text.istitle()
    return term_text if is_acronym or old_text.isupper() else string.capwords(term_text)


def _adapt_case(term_text: str, old_text: str, utterance: Sequence[str]) -> str:
    """Give a lower-case term the capitals of an upper-case transcript or of a sentence start."""
    if not term_text.islower():
        return term_text
    if "".join(utterance).isupper():
        return term_text.upper()
    return term_text[0].upper() + term_text[1:] if old_text[0].isupper() else term_text


def _is_ordinary_use(old_text: str, utterance: Sequence[str]) -> bool:
    """Whether an exact match is more likely an ordinary word, such as "will", than the term.

    A recogniser that writes capitals is trusted on all the common words that it left lower-case.
    """
    word = normalize_letters(old_text)
    vocabulary = load_vocabulary()
    if vocabulary.get_logprob(word) > _FREQUENT_LOGPROB:
        return True
    is_left_lower_case = old_text.islower() and not "".join(utterance).islower()
    is_common = vocabulary.is_common_word(word) and vocabulary.is_dictionary_word(word)
    return is_left_lower_case and is_common


def _join_text(prefix: str, term_text: str, suffix: str) -> str:
    """Concatenate, without repeating punctuation that the term has too, as in "Inc." or ".NET"."""
    units = list(UNIT_PATTERN.finditer(term_text))
    if units:
        prefix = prefix.removesuffix(term_text[: units[0].start()])
        suffix = suffix.removeprefix(term_text[units[-1].end() :])
    return prefix + term_text + suffix


def _describe_evidence(evidence: Evidence, index: int) -> str:
    candidates, features = evidence.candidates, evidence.features
    if candidates.letter_distances[index] == 0:
        return "a spoken form of the term"
    phone_distance = candidates.phone_distances[index]
    reasons = [
        f"phone distance {phone_distance:.1f}" if phone_distance else "same pronunciation",
        f"letter distance {candidates.letter_distances[index]:.1f}",
    ]
    if "score_gap" in features:
        reasons.append(f"acoustic score {-features['score_gap'][index]:+.1f} nats")
    if "new_is_in_lattice" in features and features["new_is_in_lattice"][index]:
        reasons.append("the term is among the recogniser's alternatives")
    if features["old_is_not_in_dictionary"][index]:
        reasons.append("replaces a word that is not in the dictionary")
    if "term_occurs" in features and features["term_occurs"][index]:
        reasons.append("the term occurs elsewhere in the document")
    return "; ".join(reasons)
