"""Finding terms in running text, such as slides or an agenda."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from semlat.arrays import Bools
from semlat.biasing.evidence import Evidence
from semlat.biasing.spoken_forms import UNIT_PATTERN, normalize_unit
from semlat.biasing.vocabulary import load_vocabulary

MAX_NAME_WORDS = 3

_MIN_TERM_LETTERS = 4
_FAMILIAR_LOGPROB = -14.0
"""About 20,000 words lie above this unigram log probability."""
_MAX_SPACING_DISTANCE = 0.5
"""The letter distance of two spaces or apostrophes; any letter costs more."""
_ADDRESS = re.compile(r"\S*://\S*|\S+@\S+|www\.\S+")
_POSSESSIVE = re.compile(r"['\u2019]s$")


def extract_terms(text: str) -> list[str]:
    """Return the rare words of `text`, and its runs of two or three capitalised words.

    Each has its most frequent spelling. A dictionary word on its own is lower-cased, since a
    heading or the start of a sentence explains its capital.
    """
    vocabulary = load_vocabulary()
    spellings: Counter[str] = Counter()
    for run in _find_runs(_ADDRESS.sub("\n", text)):
        is_rare = [_is_rare(word) for word in run]
        is_ordinary = [vocabulary.is_dictionary_word(word.lower()) for word in run]
        if 1 < len(run) <= MAX_NAME_WORDS and (any(is_rare) or not all(is_ordinary)):
            spellings[" ".join(run)] += 1
        for word, is_rare_word, is_ordinary_word in zip(run, is_rare, is_ordinary, strict=True):
            if is_rare_word:
                spellings[word.lower() if is_ordinary_word else word] += 1
    terms: dict[str, str] = {}
    for spelling, _ in spellings.most_common():
        terms.setdefault(spelling.lower(), spelling)
    return list(terms.values())


def find_stylistic_changes(evidence: Evidence) -> Bools:
    """Mark the candidates that an extracted term must not make, though a listed one may.

    A lower-case word of running text is no authority on spacing, nor on which of two dictionary
    words was said.
    """
    _, hotwords, candidates, features = evidence
    texts = (hotwords.written_texts[form] for form in candidates.form_ids.tolist())
    is_lower_case = np.fromiter(map(str.islower, texts), bool)
    are_dictionary_words = features["new_is_in_dictionary"] & ~features["old_is_not_in_dictionary"]
    differs_in_spacing = candidates.letter_distances <= _MAX_SPACING_DISTANCE
    return np.asarray(is_lower_case & (are_dictionary_words | differs_in_spacing))


def _is_rare(word: str) -> bool:
    vocabulary = load_vocabulary()
    if len(word) < (2 if word.isupper() else _MIN_TERM_LETTERS) or not word[0].isalpha():
        return False
    text = " ".join(normalize_unit(word))
    if vocabulary.is_dictionary_word(text):
        return not _is_familiar(text)
    if not word.islower():
        return not vocabulary.is_common_word(text)
    # Text that is extracted from slides loses spaces, hyphens and apostrophes: "prioryear".
    splits = ((text[:index], text[index:]) for index in range(1, len(text)))
    is_joined = any(
        _is_familiar(head) and _is_familiar(tail) and (tail == "s" or len(tail) > 2)
        for head, tail in splits
    )
    return word.isalpha() and not is_joined and not vocabulary.is_common_word(text)


def _is_familiar(word: str) -> bool:
    return load_vocabulary().get_logprob(word) > _FAMILIAR_LOGPROB


def _find_runs(text: str) -> Iterator[list[str]]:
    """Yield maximal runs of space-separated capitalised words, and each other word alone."""
    run: list[str] = []
    previous_end = 0
    for match in UNIT_PATTERN.finditer(text):
        word = _POSSESSIVE.sub("", match[0])
        is_adjacent = text[previous_end : match.start()] == " "
        if run and not (is_adjacent and word[0].isupper() and run[-1][0].isupper()):
            yield run
            run = []
        run.append(word)
        previous_end = match.start() + len(word)
    yield run
