"""The bonus that a search pays for a hotword, and for each prefix of one.

A bonus grows with the length of the text, since a long word seldom matches by chance, and with the
log ratio of its probability under the list to that under the English unigram. So it falls with the
list's size, and a prefix that many ordinary words share earns little. The coefficients were chosen
on LibriSpeech dev-other (egs/biasing).
"""

import itertools
import math
from bisect import bisect_left
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from semlat.biasing.features import MIN_LIST_SIZE
from semlat.biasing.hotwords import Hotwords
from semlat.biasing.vocabulary import load_vocabulary
from semlat.lattice.segmentation import has_unspaced_script
from semlat.lattice.symbols import normalize_word
from semlat.tokens.folding import HYPHEN, SPACE, remove_punctuation

MAX_BONUS = 20.0
INFLECTION_COST = 3.0
"""What a term's plural or possessive earns less than the term."""

_REFERENCE_LIST_SIZE = 1000
_LONG_LIST_EXPONENT = 0.16
"""Beyond the reference size, near matches are so many that every bonus is also scaled down."""
_UNSEEN_MASS = math.exp(-16)
"""The unigram mass that a prefix reserves for continuations outside the vocabulary."""
_UNSEEN_LETTER_PROBABILITY = 0.5
_PART_WEIGHT = 0.3
_SUFFIXES = (b"'s ", b"s ")
_PAST_ALL_BYTES = b"\xff"


class _Formula(NamedTuple):
    bias: float
    log_length_weight: float
    log_ratio_weight: float

    def compute_bonus(self, text: bytes, forms: "_WeightedKeys", indices: range) -> float:
        """`indices` are those of the `forms` that `text` stands for."""
        if not (list_weight := forms.sum_weights(indices)):
            return 0.0
        bonus = self.bias + self.log_length_weight * math.log(len(text.rstrip()))
        bonus += self.log_ratio_weight * (math.log(list_weight) - _compute_logprob(text))
        return forms.bonus_factor * min(max(bonus, 0.0), MAX_BONUS)


_TERM_FORMULA = _Formula(-5.0, 6.0, 0.5)
_PREFIX_FORMULA = _Formula(0.0, 3.0, 0.2)
"""Less than a whole term earns, or matches that will fail would fill a narrow beam."""


class _WeightedKeys(NamedTuple):
    """Sorted byte strings that end in a space, and the total weight before each index."""

    keys: list[bytes]
    cumulative_weights: list[float]
    bonus_factor: float = 1.0

    @classmethod
    def from_weights(cls, weights: dict[bytes, float]) -> "_WeightedKeys":
        keys = sorted(weights)
        return cls(keys, [0.0, *itertools.accumulate(map(weights.__getitem__, keys))])

    def find_range(self, prefix: bytes, within: range | None = None) -> range:
        within = within or range(len(self.keys))
        begin = bisect_left(self.keys, prefix, within.start, within.stop)
        return range(begin, bisect_left(self.keys, prefix + _PAST_ALL_BYTES, begin, within.stop))

    def sum_weights(self, indices: range) -> float:
        return self.cumulative_weights[indices.stop] - self.cumulative_weights[indices.start]


class Prefix:
    """A node of the trie of a list's forms. Its children are created when first needed.

    Attributes:
        text: Folded UTF-8, with one space after each complete word.
        bonus: In nats, while a term can still be completed.
        term_bonus: In nats, if `text` is a whole form with its last space; otherwise 0.
    """

    __slots__ = ("_children", "_forms", "_indices", "bonus", "term_bonus", "text")

    def __init__(self, forms: _WeightedKeys, text: bytes, indices: range) -> None:
        self.text = text
        self._forms = forms
        self._indices = indices
        self._children: dict[int, Prefix | None] = {}
        self.bonus = self.term_bonus = 0.0
        if text.endswith(SPACE) and forms.keys[indices.start] == text:
            self.term_bonus = _compute_term_bonus(forms, text)
        if text:
            self.bonus = _PREFIX_FORMULA.compute_bonus(text, forms, indices)

    @property
    def is_extensible(self) -> bool:
        return self._forms.keys[self._indices[-1]] != self.text

    def get_child(self, byte: int) -> "Prefix | None":
        """Return the prefix that is one byte longer, or None if no form starts with that."""
        if byte not in self._children:
            self._children.setdefault(byte, self._create_child(self.text + bytes([byte])))
        return self._children[byte]

    def generate_next_bytes(self) -> Iterator[int]:
        """Yield each byte that has a child, in order."""
        keys = self._forms.keys
        length = len(self.text)
        index = self._indices.start
        while index < self._indices.stop:
            if len(keys[index]) == length:
                index += 1
                continue
            yield keys[index][length]
            index = bisect_left(keys, keys[index][: length + 1] + _PAST_ALL_BYTES, index)

    def _create_child(self, text: bytes) -> "Prefix | None":
        indices = self._forms.find_range(text, self._indices)
        return Prefix(self._forms, text, indices) if indices else None


def build_prefix_root(hotwords: Hotwords) -> Prefix:
    """Return the root of the spoken and written forms, and their plurals and possessives."""
    forms = _collect_forms(hotwords)
    return Prefix(forms, b"", range(len(forms.keys)))


def compute_form_bonuses(hotwords: Hotwords) -> dict[str, float]:
    """Return each of `hotwords.spoken_texts` with its bonus in nats, which may be 0."""
    forms = _collect_forms(hotwords)
    return {x: _compute_term_bonus(forms, fold_text(x) + SPACE) for x in hotwords.spoken_texts}


def _collect_forms(hotwords: Hotwords) -> _WeightedKeys:
    """Weigh each form by its probability under the list. An inflection has the weight 0."""
    list_size = max(len(hotwords), MIN_LIST_SIZE)
    form_weights = np.exp(hotwords.log_boosts) * np.where(hotwords.is_part, _PART_WEIGHT, 1)
    # The size counts twice, so that a term loses one nat when the list grows by a factor of e.
    form_weights *= _REFERENCE_LIST_SIZE / list_size**2
    weights: dict[bytes, float] = {}
    for texts in (hotwords.written_texts, hotwords.spoken_texts):
        stems = (fold_text(text).strip() for text in texts)
        weights.update(zip(stems, form_weights.tolist(), strict=True))
    weights.pop(b"", None)
    inflections = dict.fromkeys((stem + suffix for stem in weights for suffix in _SUFFIXES), 0.0)
    forms = _WeightedKeys.from_weights(inflections | {x + SPACE: y for x, y in weights.items()})
    factor = min(_REFERENCE_LIST_SIZE / list_size, 1) ** _LONG_LIST_EXPONENT
    return forms._replace(bonus_factor=factor)


def _compute_term_bonus(forms: _WeightedKeys, key: bytes) -> float:
    for suffix in (SPACE, *_SUFFIXES):
        stem = key.removesuffix(suffix) + SPACE
        indices = forms.find_range(stem)[:1]
        if indices and forms.keys[indices.start] == stem and forms.sum_weights(indices):
            bonus = _TERM_FORMULA.compute_bonus(stem, forms, indices)
            return max(bonus - INFLECTION_COST * (stem != key), 0.0)
    return 0.0


@lru_cache(1 << 16)
def _compute_logprob(text: bytes) -> float:
    """Return the unigram's log probability that the next words start with `text`."""
    if not text:
        return 0.0
    words = _load_unigrams()
    word = text[text.rfind(SPACE, 0, -1) + 1 :]
    mass = words.sum_weights(words.find_range(word)) + _UNSEEN_MASS * _UNSEEN_LETTER_PROBABILITY
    parent_mass = words.sum_weights(words.find_range(word[:-1])) + _UNSEEN_MASS
    return _compute_logprob(text[:-1]) + math.log(mass / parent_mass)


def fold_text(text: str) -> bytes:
    """Remove case and punctuation. A hyphen is a space, as is each gap in an unspaced script."""
    if text.isascii() and text.isalpha():
        return text.lower().encode()
    text = remove_punctuation(HYPHEN.sub(" ", normalize_word(text)).replace("-", " "))
    text = "".join(f" {letter} " if has_unspaced_script(letter) else letter for letter in text)
    return " ".join(f"<{text}>".split())[1:-1].encode()


@cache
def _load_unigrams() -> _WeightedKeys:
    logprobs = load_vocabulary().get_lm_logprobs()
    return _WeightedKeys.from_weights(
        {word.encode() + SPACE: math.exp(logprob) for word, logprob in logprobs.items()}
    )
