"""A compiled hotword list."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from semlat.arrays import compute_prefix_sums, compute_row_splits, make_readonly_array
from semlat.biasing.index import build_index
from semlat.biasing.phrases import build_phrases
from semlat.biasing.spoken_forms import UNIT_PATTERN, derive_spoken_forms, normalize_unit
from semlat.biasing.vocabulary import Vocabulary, load_vocabulary
from semlat.errors import InputError, check_type

MAX_LOG_BOOST = 2.0
"""A boost moves a candidate's log odds by at most this many nats, in either direction."""
MAX_FORM_WORDS = 12
MAX_FORM_CHARACTERS = 100

_MIN_PART_LETTERS = 4
_MAX_ACRONYM_LENGTH = 6
_MIN_CASELESS_TERMS = 5
_MAX_REPORTED_TERMS = 10

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Term:
    """One entry of a hotword list.

    Attributes:
        text: The spelling to write in the transcript.
        spoken_forms: Further readings in ordinary spelling, such as "sequel" for "SQL".
        boost: A factor on the term's prior odds, clipped to exp(±`MAX_LOG_BOOST`).
    """

    text: str
    spoken_forms: tuple[str, ...] = ()
    boost: float = 1.0


class Hotwords:
    """An immutable, picklable term list with its spoken forms and retrieval index.

    Attributes:
        terms: The distinct terms, in the order given. A repeated term keeps its last entry.
        unmatchable_terms: The texts of terms with no usable spoken form: no letter or digit, or
            more than `MAX_FORM_WORDS` words or `MAX_FORM_CHARACTERS` characters.
        is_caseless: Whether the list is upper-case throughout, and not just a few acronyms.
        forms: The spoken forms. `spoken_texts`, `written_texts`, `term_ids`, `is_part`,
            `log_boosts` and `letter_logprobs` (the mean for each letter) have one entry for each.
            A part is one rare word of a longer term.
    """

    def __init__(self, terms: Iterable[str | Term]) -> None:
        """Compile `terms`, which may be empty.

        Raises:
            InputError: If a boost is NaN.
            TypeError: If `terms` is a single string, or an entry is neither a string nor a `Term`.
        """
        if isinstance(terms, str):
            raise TypeError(f"terms must be a list of terms, got the string {terms!r}")
        vocabulary = load_vocabulary()
        entries = [Term(term) if isinstance(term, str) else term for term in terms]
        for entry in entries:
            check_type(entry, str | Term, "each term")
        self.terms = tuple({term.text: term for term in entries}.values())
        forms: dict[str, tuple[str, int, bool]] = {}
        parts: dict[str, tuple[str, int, bool]] = {}
        unmatchable_terms = []
        for term_id, term in enumerate(self.terms):
            text = " ".join(term.text.split())
            spoken_texts = [
                form
                for reading in (text, *term.spoken_forms)
                for form in derive_spoken_forms(reading, vocabulary.is_common_word)
                if len(form) <= MAX_FORM_CHARACTERS and form.count(" ") < MAX_FORM_WORDS
            ]
            if not spoken_texts or not text:
                unmatchable_terms.append(term.text)
                continue
            for spoken_text in spoken_texts:
                forms.setdefault(spoken_text, (text, term_id, False))
            if " " in text:
                for spoken_text, written_text in _generate_parts(text, vocabulary):
                    parts.setdefault(spoken_text, (written_text, term_id, True))
        forms |= {text: part for text, part in parts.items() if text not in forms}
        self.unmatchable_terms = tuple(unmatchable_terms)
        all_text = "".join(term.text for term in self.terms)
        has_long_terms = len(all_text) > _MAX_ACRONYM_LENGTH * len(self.terms)
        is_long = len(self.terms) >= _MIN_CASELESS_TERMS
        self.is_caseless = all_text.isupper() and has_long_terms and is_long
        self.spoken_texts = tuple(forms)
        self.written_texts = tuple(form[0] for form in forms.values())
        self.term_ids = make_readonly_array([form[1] for form in forms.values()], np.int64)
        self.is_part = make_readonly_array([form[2] for form in forms.values()], np.bool_)
        log_boosts = np.array([_compute_log_boost(term) for term in self.terms])
        self.log_boosts = make_readonly_array(log_boosts[self.term_ids], np.float64)
        splits = compute_row_splits([text.count(" ") + 1 for text in forms]).astype(np.int64)
        words = vocabulary.encode_words(" ".join(forms).split())
        self.forms = build_phrases(words, splits[:-1], splits[1:])
        logprob_totals = compute_prefix_sums(vocabulary.score_spellings(words))[splits]
        self.letter_logprobs = np.diff(logprob_totals) / np.diff(words.text_splits[splits])
        self.max_word_count = int(np.diff(splits).max(initial=0))
        self.index = build_index(self.forms)

    def __len__(self) -> int:
        return len(self.terms)

    def __repr__(self) -> str:
        return f"<Hotwords: {len(self.terms)} terms, {len(self.spoken_texts)} spoken forms>"

    def with_terms(self, terms: Iterable[str | Term]) -> "Hotwords":
        """Compile a new list that also has `terms`."""
        return Hotwords([*self.terms, *terms])


def warn_of_unmatchable_terms(terms: Sequence[str]) -> None:
    if terms:
        shown = ", ".join(map(repr, terms[:_MAX_REPORTED_TERMS]))
        logger.warning("hotwords that can never match: %d (%s)", len(terms), shown)


def _generate_parts(text: str, vocabulary: Vocabulary) -> Iterator[tuple[str, str]]:
    """Yield the spoken and written text of each rare word of a multi-word term."""
    for unit in UNIT_PATTERN.findall(text):
        if len(unit) >= _MIN_PART_LETTERS and not unit[0].isdigit():
            spoken_text = " ".join(normalize_unit(unit))
            if spoken_text and not vocabulary.is_common_word(spoken_text):
                yield spoken_text, unit


def _compute_log_boost(term: Term) -> float:
    if term.boost == 1:
        return 0.0
    if math.isnan(term.boost):
        raise InputError(f"the boost of {term.text!r} must be a number, got {term.boost}")
    return min(math.log(max(term.boost, math.exp(-MAX_LOG_BOOST))), MAX_LOG_BOOST)
