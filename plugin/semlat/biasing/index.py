"""Retrieval of similar phrases by spelling and sound.

A phrase's fingerprint is a 256-bit set: 128 bits of hashed letter bigrams and 128 bits of
phone-class bigrams. Similarity is the Dice coefficient of two fingerprints. The index is sorted by
letter count, and a query scans only the phrases of comparable length, at four popcounts each.
"""

from typing import NamedTuple

import numpy as np

from semlat.arrays import Array, Floats, Ints, make_readonly_array
from semlat.biasing.letter_to_sound import SPACE
from semlat.biasing.phrases import Phrases
from semlat.biasing.vocabulary import PHONE_CLASSES
from semlat.jit import inner_kernel, kernel

MAX_LENGTH_RATIO = 1.6
"""Letter counts a <= b are comparable if b <= MAX_LENGTH_RATIO * a + 1."""

_APOSTROPHE = ord("'")
_CLASS_BY_PHONE = np.repeat(
    np.arange(len(PHONE_CLASSES) + 1), [1, *(len(phones.split()) for phones in PHONE_CLASSES)]
)
_CLASS_COUNT = len(PHONE_CLASSES) + 1
_MASK_1, _MASK_2, _MASK_4, _BYTE_ONES = (np.uint64((2**64 - 1) // n) for n in (3, 5, 17, 255))


class Fingerprints(NamedTuple):
    bits: Array
    """uint64, of shape (phrase count, 4)."""
    bit_counts: Ints
    letter_counts: Ints
    phrase_ids: Ints


def compute_fingerprints(phrases: Phrases) -> Fingerprints:
    """Return the phrases' fingerprints, in the phrases' order."""
    bits, bit_counts, letter_counts = _compute_fingerprints(phrases)
    columns = (bits, bit_counts, letter_counts, np.arange(len(bits)))
    return Fingerprints(*(make_readonly_array(column, column.dtype) for column in columns))


def build_index(phrases: Phrases) -> Fingerprints:
    """Return the phrases' fingerprints, sorted by letter count."""
    fingerprints = compute_fingerprints(phrases)
    order = np.argsort(fingerprints.letter_counts, kind="stable")
    return Fingerprints(
        *(make_readonly_array(column[order], column.dtype) for column in fingerprints)
    )


@kernel
def retrieve_similar(
    index: Fingerprints, queries: Fingerprints, max_count: int, min_similarities: Floats
) -> tuple[Ints, Ints]:
    """Find each query's `max_count` most similar phrases above its `min_similarities` entry.

    Returns:
        Parallel arrays of query ids and phrase ids, by query and then by decreasing similarity.
        Ties keep the order of the index.
    """
    query_ids = np.empty(len(queries.bits) * max_count, np.int64)
    phrase_ids = np.empty(len(query_ids), np.int64)
    similarities = np.empty(max_count)
    total_count = 0
    for query in range(len(queries.bits)):
        if min_similarities[query] >= 1:
            continue
        length = queries.letter_counts[query]
        begin = np.searchsorted(index.letter_counts, (length - 1) / MAX_LENGTH_RATIO)
        end = np.searchsorted(index.letter_counts, length * MAX_LENGTH_RATIO + 1, side="right")
        bits_0, bits_1, bits_2, bits_3 = queries.bits[query]
        query_bit_count = queries.bit_counts[query]
        threshold = min_similarities[query]
        count = 0
        for row in range(np.uint64(begin), np.uint64(end)):
            overlap = (
                _count_bits(index.bits[row, 0] & bits_0)
                + _count_bits(index.bits[row, 1] & bits_1)
                + _count_bits(index.bits[row, 2] & bits_2)
                + _count_bits(index.bits[row, 3] & bits_3)
            )
            size = query_bit_count + index.bit_counts[row]
            if 2 * overlap <= threshold * size + 1e-9:
                continue
            similarity = 2 * overlap / size
            count = min(count + 1, max_count)
            rank = count - 1
            while rank > 0 and similarities[rank - 1] < similarity:
                similarities[rank] = similarities[rank - 1]
                phrase_ids[total_count + rank] = phrase_ids[total_count + rank - 1]
                rank -= 1
            similarities[rank] = similarity
            phrase_ids[total_count + rank] = index.phrase_ids[row]
            if count == max_count:
                threshold = similarities[count - 1]
        query_ids[total_count : total_count + count] = query
        total_count += count
    return query_ids[:total_count].copy(), phrase_ids[:total_count].copy()


@inner_kernel
def _count_bits(bits: np.uint64) -> int:
    """LLVM compiles this sequence to one popcount instruction."""
    bits = bits - ((bits >> np.uint64(1)) & _MASK_1)
    bits = (bits & _MASK_2) + ((bits >> np.uint64(2)) & _MASK_2)
    bits = (bits + (bits >> np.uint64(4))) & _MASK_4
    return int(np.int64(np.multiply(bits, _BYTE_ONES) >> np.uint64(56)))


@inner_kernel
def _set_bit(bits: Array, position: int) -> None:
    bits[position >> 6] |= np.uint64(1) << np.uint64(position & 63)


@inner_kernel
def _hash_bigram(first: int, second: int) -> int:
    return ((first * 1021 + second) * 2654435761 >> 15) & 127


@kernel
def _compute_fingerprints(phrases: Phrases) -> tuple[Array, Ints, Ints]:
    phrase_count = len(phrases.word_begins)
    bits = np.zeros((phrase_count, 4), np.uint64)
    bit_counts = np.zeros(phrase_count, np.int32)
    letter_counts = np.zeros(phrase_count, np.int32)
    for index in range(phrase_count):
        row = bits[index]
        previous = SPACE
        for letter in phrases.words.text[phrases.text_begins[index] : phrases.text_ends[index]]:
            if letter != SPACE and letter != _APOSTROPHE:
                _set_bit(row, _hash_bigram(previous, int(letter)))
                letter_counts[index] += 1
                previous = int(letter)
        _set_bit(row, _hash_bigram(previous, SPACE))
        previous = 0
        for phone in phrases.words.phones[phrases.phone_begins[index] : phrases.phone_ends[index]]:
            _set_bit(row, 128 + previous * _CLASS_COUNT + _CLASS_BY_PHONE[phone])
            previous = _CLASS_BY_PHONE[phone]
        if previous:
            _set_bit(row, 128 + previous * _CLASS_COUNT)
        for column in range(4):
            bit_counts[index] += _count_bits(row[column])
    return bits, bit_counts, letter_counts
