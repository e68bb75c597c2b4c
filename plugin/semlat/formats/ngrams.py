"""The in-memory form of an n-gram model, independent of its file format."""

from dataclasses import dataclass

from semlat.arrays import Floats, Ints

MAX_ORDER = 50
LOG10_OF_ZERO = -99.0


@dataclass(frozen=True)
class Order:
    """All n-grams of one length, with natural logarithms."""

    words: Ints
    """Vocabulary indices of shape (n-grams, order), with the oldest word first."""
    logprob: Floats
    backoff: Floats


@dataclass(frozen=True)
class Ngrams:
    vocabulary: list[str]
    orders: list[Order]
    """Unigrams first. Row i of the unigrams is word i."""
