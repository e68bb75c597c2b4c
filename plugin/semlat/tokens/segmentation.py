"""Splitting a word's bytes into tokens, without the tokenizer's own model."""

import heapq
from collections.abc import Mapping
from itertools import pairwise

TokenSequence = tuple[int, ...]
"""The token ids of one word."""

_MAX_SEGMENTATIONS = 8
_MAX_TOKEN_BYTES = 64


def segment_text(text: bytes, token_ids: Mapping[bytes, int]) -> list[TokenSequence]:
    """Return the segmentations that a tokenizer is likely to produce, shortest first.

    Those with the fewest tokens, or one more, nearly always include a unigram model's own. A
    byte-pair model's own may be longer, and is added. The list is empty if there is none.
    """
    by_end: list[list[TokenSequence]] = [[()]]
    for end in range(1, len(text) + 1):
        candidates = [
            (*prefix, token_id)
            for begin in range(max(end - _MAX_TOKEN_BYTES, 0), end)
            if (token_id := token_ids.get(text[begin:end])) is not None
            for prefix in by_end[begin]
        ]
        by_end.append(heapq.nsmallest(_MAX_SEGMENTATIONS, candidates, key=len))
    spellings = [spelling for spelling in by_end[-1] if len(spelling) <= len(by_end[-1][0]) + 1]
    merged = _merge_byte_pairs(text, token_ids) if spellings else ()
    return [*spellings, merged] if merged and merged not in spellings else spellings


def _merge_byte_pairs(text: bytes, token_ids: Mapping[bytes, int]) -> TokenSequence:
    """Apply byte-pair merges, which the ids rank. The result is empty if a part is no token."""
    parts = []
    for character in map(str.encode, text.decode()):
        parts += [character] if character in token_ids else [bytes([x]) for x in character]
    while merges := [
        (token_ids[left + right], index)
        for index, (left, right) in enumerate(pairwise(parts))
        if left + right in token_ids
    ]:
        _, index = min(merges)
        parts[index : index + 2] = [parts[index] + parts[index + 1]]
    return tuple(map(token_ids.__getitem__, parts)) if set(parts) <= token_ids.keys() else ()
