"""The small tables that users type or Kaldi writes: `text`, `utt2spk`, lexicons and tokens."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import IO

from semlat.defaults import DEFAULT_ENCODING
from semlat.errors import InputError
from semlat.files import (
    PathLike,
    open_text,
    read_all,
)
from semlat.formats.json_text import parse_json
from semlat.lattice.symbols import normalize_id, normalize_word

_JSON_OBJECT_START = re.compile(r'[\s\[]*\{\s*("|$)')
_VARIANT_NUMBER = re.compile(r"\(\d+\)$")


def read_transcripts(
    path: PathLike, encoding: str = DEFAULT_ENCODING, *, ascii_spaces: bool = False
) -> dict[str, list[str]]:
    """Return each utterance's words, from Kaldi `text` or JSON Lines with `id` and `text`.

    With `ascii_spaces`, as in Kaldi, a no-break or ideographic space does not separate words.

    Raises:
        InputError: If an id is repeated, or a JSON line lacks either field.
    """
    with open_text(path, encoding) as stream:
        lines = read_all(stream).split("\n")
        if any(map(_JSON_OBJECT_START.match, lines)):
            lines = [_convert_json_result(line, number) for number, line in enumerate(lines, 1)]
        if ascii_spaces:
            split_lines = [re.findall(r"\S+", line, re.ASCII) for line in lines]
        else:
            split_lines = [line.split() for line in lines]
        return {key: words for _, key, words in _check_unique_keys(split_lines, normalize_id)}


def _convert_json_result(line: str, line_number: int) -> str:
    """Return a JSON result as a line of Kaldi `text`."""
    if not line.strip():
        return ""
    try:
        entry = parse_json(line)
    except InputError as error:
        cause = f"{error.cause}; expected one JSON object per line"
        raise InputError(cause, line=line_number) from None
    match entry:
        case {"id": str() | int() as id, "text": str(text)} if str(id).strip():
            return f"{normalize_id(str(id))} {text}"
        case {"hypotheses": _}:
            cause = "this is an N-best list; run `semlat rescore` on it, or score it with --oracle"
        case _:
            cause = 'expected one JSON object per line, with "id" and "text"'
    raise InputError(cause, line=line_number)


def read_documents(path: PathLike, encoding: str = DEFAULT_ENCODING) -> dict[str, str]:
    """Read lines of `utterance document`, as in `utt2spk`, in chronological order."""
    return read_pairs(path, "utterance document", encoding)


def read_pairs(
    path: PathLike, field_names: str, encoding: str = DEFAULT_ENCODING
) -> dict[str, str]:
    """Read lines of two fields. `field_names`, such as "utterance document", is for errors."""
    pairs = {}
    with open_text(path, encoding) as stream:
        for line, key, fields in read_keyed_lines(stream):
            if len(fields) != 1:
                raise InputError(
                    f"expected `{field_names}`, found {' '.join([key, *fields])[:60]!r}", line=line
                )
            pairs[key] = normalize_id(fields[0])
    return pairs


def read_keyed_lines(
    stream: IO[str], max_splits: int = -1, normalize_key: Callable[[str], str] = normalize_id
) -> Iterator[tuple[int, str, list[str]]]:
    """Yield each non-blank line's number, key, and at most `max_splits` other fields.

    Raises:
        InputError: If a key is repeated after `normalize_key`.
    """
    lines = read_all(stream).split("\n")
    return _check_unique_keys(
        (line.strip().split(maxsplit=max_splits) for line in lines), normalize_key
    )


def _check_unique_keys(
    lines: Iterable[list[str]], normalize_key: Callable[[str], str]
) -> Iterator[tuple[int, str, list[str]]]:
    first_lines: dict[str, int] = {}
    for number, fields in enumerate(lines, 1):
        if fields:
            key = normalize_key(fields.pop(0))
            if first_lines.setdefault(key, number) != number:
                raise InputError(
                    f"{key} is also on line {first_lines[key]}; each id may have one line",
                    line=number,
                )
            yield number, key, fields


def read_lexicon(path: PathLike, encoding: str = DEFAULT_ENCODING) -> dict[str, list[list[str]]]:
    """Return each normalized word's token sequences, from a Kaldi, icefall or CMUdict lexicon.

    Raises:
        InputError: If a line has a word and no tokens.
    """
    lexicon: dict[str, list[list[str]]] = {}
    with open_text(path, encoding) as stream:
        for number, line in enumerate(read_all(stream).split("\n"), 1):
            word, *tokens = line.replace("\t", " ").partition(" #")[0].split() or ["#"]
            if word.startswith(("#", ";;;")):
                continue
            if not tokens:
                raise InputError(
                    f"expected `word phone phone ...`, found {word[:60]!r}", line=number
                )
            lexicon.setdefault(normalize_word(_VARIANT_NUMBER.sub("", word)), []).append(tokens)
    return lexicon
