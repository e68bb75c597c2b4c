"""Reading PocketSphinx's binary n-gram trie (`.lm.bin`)."""

import math
from typing import IO

import numpy as np

from semlat.arrays import Array, Bytes, Floats, Ints
from semlat.errors import InputError
from semlat.files import read_bytes
from semlat.formats.ngrams import LOG10_OF_ZERO, MAX_ORDER, Ngrams, Order

MAGIC = b"Trie Language Model"
MAX_FILE_BYTES = 4 << 30

_TO_NATURAL_LOG = math.log(1.0001)
_LOG_OF_ZERO = LOG10_OF_ZERO * math.log(10)
_INDEX_BITS = 16
_UNIGRAM = np.dtype([("logprob", "<f4"), ("backoff", "<f4"), ("first_child", "<u4")])


def read_sphinx_lm(stream: IO[bytes]) -> Ngrams:
    """Read a model that starts with `MAGIC`. Raise InputError if it is truncated or damaged."""
    data = read_bytes(stream, MAX_FILE_BYTES)
    try:
        return _parse_trie(data)
    except (ValueError, IndexError):
        raise InputError("the PocketSphinx language model is truncated or damaged") from None


def _parse_trie(data: bytes) -> Ngrams:
    offset = len(MAGIC)

    def read_array(dtype: str | np.dtype, count: int) -> Array:
        nonlocal offset
        values = np.frombuffer(data, dtype, count, offset)
        offset += values.nbytes
        return values

    order = int(read_array("u1", 1)[0])
    counts = read_array("<u4", order).tolist()
    if not 1 <= order <= MAX_ORDER or not counts[0]:
        raise ValueError
    if order > 1:
        read_array("<i4", 1)
    # Probabilities, then back-offs, for each middle order; probabilities for the highest.
    tables = [read_array("<f4", 1 << _INDEX_BITS) for _ in range(2 * order - 3)]
    unigrams = read_array(_UNIGRAM, counts[0] + 1)
    logprob, backoff = (
        _convert_to_natural_log(unigrams[name][:-1]) for name in ("logprob", "backoff")
    )
    orders = [Order(np.arange(counts[0], dtype=np.int32)[:, None], logprob, backoff)]
    first_child: Ints = unigrams["first_child"].astype(np.int64)

    for level in range(1, order):
        widths = [counts[0].bit_length(), _INDEX_BITS]
        if is_middle := level < order - 1:
            widths += [_INDEX_BITS, counts[level + 1].bit_length()]
        packed = read_array("u1", ((counts[level] + 1) * sum(widths) + 7) // 8 + 8)
        entry_count = int(first_child[-1])  # the header may count more than the trie reaches
        if entry_count > counts[level] or first_child[0] != 0 or (np.diff(first_child) < 0).any():
            raise ValueError
        fields = _unpack_bit_fields(packed, entry_count + 1, widths)
        # The trie runs backwards: a child is the word before its parent's n-gram.
        suffixes = np.repeat(orders[-1].words, np.diff(first_child), axis=0)
        words = np.column_stack((fields[0][:-1].astype(np.int32), suffixes))
        logprob = tables[2 * level - 2][fields[2 if is_middle else 1][:-1]]
        backoff = tables[2 * level - 1][fields[1][:-1]] if is_middle else np.zeros(entry_count)
        orders.append(
            Order(words, _convert_to_natural_log(logprob), _convert_to_natural_log(backoff))
        )
        first_child = fields[-1]

    text = read_array("u1", int(read_array("<u4", 1)[0])).tobytes().decode()
    vocabulary = text.split("\0")[:-1]
    if not len(set(vocabulary)) == len(vocabulary) == counts[0] or "\n" in text:
        raise ValueError
    if any((ngrams.words >= counts[0]).any() for ngrams in orders):
        raise ValueError
    return Ngrams(vocabulary, orders)


def _convert_to_natural_log(values: Floats) -> Floats:
    if not (values < -_LOG_OF_ZERO / _TO_NATURAL_LOG).all():
        raise ValueError
    return (values * _TO_NATURAL_LOG).clip(min=_LOG_OF_ZERO)


def _unpack_bit_fields(packed: Bytes, count: int, widths: list[int]) -> list[Ints]:
    """Return the fields of `count` bit-packed entries, least significant bit first."""
    windows: Ints = np.ndarray(len(packed) - 7, "<i8", packed, strides=(1,))
    bit = np.arange(count) * sum(widths)
    fields = []
    for width in widths:
        fields.append((windows[bit >> 3] >> (bit & 7)) & ((1 << width) - 1))
        bit += width
    return fields
