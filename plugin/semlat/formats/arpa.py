"""ARPA back-off language models."""

import io
import math
import re
from typing import IO

import numpy as np

from semlat.errors import InputError
from semlat.formats.column_parser import Text, split_records
from semlat.formats.ngrams import LOG10_OF_ZERO, MAX_ORDER, Ngrams, Order

_TO_NATURAL_LOG = math.log(10)
_ROWS_PER_BLOCK = 100_000
_MARKER = re.compile(rb"[ \t]*\\(data\\|end\\|(\d{1,9})-grams:)[ \t]*$\n?", re.MULTILINE)
_COUNT = re.compile(rb"^[ \t]*ngram[ \t]+(\d{1,9})[ \t]*=[ \t]*(\d{1,30})", re.MULTILINE)
_UNSUPPORTED_FORMATS = {
    rb"mmap lm http://kheafield": "a KenLM binary; pass the ARPA file that it was built from",
    rb"\s*[iq]ARPA\b": "IRSTLM's iARPA or qARPA; convert it with `compile-lm --text=yes`",
    rb"Q?blmt": "an IRSTLM binary; convert it with `compile-lm --text=yes`",
    rb"(?s).{4}Darpa Trigram LM": "a Sphinx DMP model; convert it with `sphinx_lm_convert`",
}


def read_arpa(stream: IO[str]) -> Ngrams:
    """Read an ARPA model, converting its weights to natural logarithms.

    Raises:
        InputError: If it is malformed, truncated or empty, or in another toolkit's format.
    """
    _check_not_other_format(stream)
    declared_counts: dict[int, int] = {}
    ids: dict[str, int] = {}
    blocks: list[list[Order]] = []
    section = None
    for text in split_records(stream, _find_block_end):
        if (marker := _MARKER.match(text.data)) and (section or marker[1] == b"data\\"):
            section = marker[1]
            text = text.slice_bytes(marker.end())
            if section == b"end\\":
                break
            if marker[2]:
                if int(marker[2]) != len(blocks) + 1:
                    raise text.make_error(0, f"expected the {len(blocks) + 1}-grams")
                if len(blocks) == MAX_ORDER:
                    raise text.make_error(0, f"the order is past the limit of {MAX_ORDER}")
                blocks.append([])
        if blocks:
            blocks[-1].append(_parse_block(text, len(blocks), ids))
        elif section:
            declared_counts |= {
                int(order): int(count) for order, count in _COUNT.findall(text.data)
            }
    if section is None:
        raise InputError("not an ARPA or PocketSphinx language model: it has no \\data\\ line")
    if section != b"end\\":
        raise InputError("truncated: the language model has no \\end\\ line")
    orders = [_concatenate_blocks(parts) for parts in blocks]
    for order in range(1, max(1, len(orders), len(declared_counts)) + 1):
        count = len(orders[order - 1].words) if order <= len(orders) else 0
        if count != declared_counts.get(order):
            expected = declared_counts.get(order, "no")
            raise InputError(f"the header declares {expected} {order}-grams, got {count}")
    if not ids:
        raise InputError("the language model has no words")
    return Ngrams(list(ids), orders)


def _check_not_other_format(stream: IO[str]) -> None:
    """Check the undecoded bytes, since a binary model would fail with an encoding error."""
    buffer = stream.buffer if isinstance(stream, io.TextIOWrapper) else None
    head = buffer.peek() if isinstance(buffer, io.BufferedReader) else b""
    for signature, description in _UNSUPPORTED_FORMATS.items():
        if re.match(signature, head):
            raise InputError(f"expected an ARPA model, got {description}")


def write_arpa(ngrams: Ngrams, stream: IO[bytes]) -> None:
    """Write `ngrams` as UTF-8, with each order sorted by word ids."""
    counts = (f"ngram {n}={len(order.words)}\n" for n, order in enumerate(ngrams.orders, 1))
    stream.write(f"\\data\\\n{''.join(counts)}".encode())
    vocabulary = np.array(ngrams.vocabulary, object)
    for length, order in enumerate(ngrams.orders, 1):
        stream.write(f"\n\\{length}-grams:\n".encode())
        has_backoff = length < len(ngrams.orders)
        line = "%.6f\t" + " ".join(["%s"] * length) + ("\t%.6f\n" if has_backoff else "\n")
        sorted_rows = np.lexsort(order.words.T[::-1])
        for begin in range(0, len(sorted_rows), _ROWS_PER_BLOCK):
            rows = sorted_rows[begin : begin + _ROWS_PER_BLOCK]
            columns = [order.logprob[rows] / _TO_NATURAL_LOG, *vocabulary[order.words[rows].T]]
            columns += [order.backoff[rows] / _TO_NATURAL_LOG] * has_backoff
            fields = zip(*(column.tolist() for column in columns), strict=True)
            stream.write("".join(line % row for row in fields).encode())
    stream.write(b"\n\\end\\\n")


def _find_block_end(data: bytes, begin: int) -> int:
    """Return the offset of the next line that may be a marker, or of the incomplete last line."""
    backslash = data.find(b"\\", data.find(b"\n", begin) + 1 or len(data))
    return data.rfind(b"\n", begin, backslash if backslash >= 0 else None) + 1


def _parse_block(text: Text, order: int, ids: dict[str, int]) -> Order:
    logprob, *word_columns, backoff, extra = text.split_columns(order + 3)
    logprob.check_rows(word_columns[-1].is_present, f"a {order}-gram line has too few fields")
    extra.check_rows(~extra.is_present, f"a {order}-gram line has too many fields")
    words = np.empty((len(logprob), order), np.int32)
    for position, column in enumerate(word_columns):
        index, distinct_words = column.intern_strings()
        if order == 1:
            first_id = len(ids)
            for word in distinct_words:
                ids.setdefault(word, len(ids))
        words[:, position] = np.array([ids.get(word, -1) for word in distinct_words], int)[index]
        column.check_rows(words[:, position] >= 0, "the word {} is not among the unigrams")
        if order == 1:
            column.check_rows(words[:, 0] == first_id + np.arange(len(words)), "{} is listed twice")
    values = []
    for column, description in ((logprob, "log probability"), (backoff, "back-off weight")):
        log10 = column.parse_floats(description)
        column.check_rows(log10 < -LOG10_OF_ZERO + 1, f"the {description} {{}} is too large")
        values.append((np.maximum(log10, LOG10_OF_ZERO) * _TO_NATURAL_LOG).astype(np.float32))
    return Order(words, *values)


def _concatenate_blocks(blocks: list[Order]) -> Order:
    return Order(
        np.concatenate([block.words for block in blocks]),
        np.concatenate([block.logprob for block in blocks]),
        np.concatenate([block.backoff for block in blocks]),
    )
