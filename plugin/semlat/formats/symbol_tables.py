"""The words or tokens that ids stand for: `words.txt`, and sentencepiece models."""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import IO, Any

from semlat.defaults import DEFAULT_ENCODING
from semlat.errors import InputError
from semlat.files import (
    PathLike,
    compute_file_fingerprint,
    get_display_name,
    open_input,
    open_text,
    read_bytes,
    register_input,
)
from semlat.formats.tables import read_keyed_lines
from semlat.formats.token_tables import read_tokens
from semlat.lattice.symbols import SEPARATORS, normalize_word
from semlat.lattice.token_notation import BLANK_NAMES, Notation, detect_notation

MAX_SENTENCEPIECE_BYTES = 128 << 20
_NOTATION_SAMPLE_SIZE = 300
"""Above 256, since sentencepiece may list that many byte tokens before its first piece."""


def read_sentencepiece(path: PathLike) -> Any:
    """Load a SentencePieceProcessor. Raise InputError if `path` is not such a model."""
    import sentencepiece

    with open_input(path) as stream:
        if not (data := read_bytes(stream, MAX_SENTENCEPIECE_BYTES)):
            raise InputError("the file is empty")
        try:
            return sentencepiece.SentencePieceProcessor(model_proto=data)
        except RuntimeError:
            raise InputError("this is not a sentencepiece model") from None


def list_pieces(model: Any) -> list[str]:
    return list(model.id_to_piece(list(range(model.get_piece_size()))))


class SymbolTable:
    """The words of a `words.txt` by id. Id 0 is epsilon."""

    def __init__(self, words: dict[int, str], name: str = "the word table") -> None:
        self.name = name
        self._words = {0: "<eps>"} | words

    def __len__(self) -> int:
        return len(self._words)

    @cached_property
    def _ids(self) -> dict[str, int]:
        exact = {word: id for id, word in self._words.items()}
        return {normalize_word(word): id for word, id in exact.items()} | exact | {"": 0}

    @cached_property
    def has_pieces(self) -> bool:
        """Whether it lists word pieces, or characters and a separator, and not words."""
        names = [self._words[id] for id in range(1, _NOTATION_SAMPLE_SIZE) if id in self._words]
        notation = detect_notation(names)
        if notation is Notation.CHARACTERS and not self.is_words_txt:
            # Chinese characters have no separator, and only the blank tells them from words.
            return self._words[0] == BLANK_NAMES[0] or not set(names).isdisjoint(SEPARATORS)
        return notation not in (Notation.CHARACTERS, Notation.WORDS)

    @cached_property
    def notation(self) -> Notation:
        """The notation of the tokens, if the table `has_pieces`."""
        notation = detect_notation(self._words.values())
        return Notation.CHARACTERS if notation is Notation.WORDS else notation

    @cached_property
    def is_words_txt(self) -> bool:
        """Whether it ends with `#0 <s> </s>`, as only word tables of Kaldi and icefall do."""
        last = range(len(self._words) - 3, len(self._words))
        return [self._words[id] for id in last if id in self._words] == ["#0", "<s>", "</s>"]

    @classmethod
    def read(cls, path: PathLike, encoding: str = DEFAULT_ENCODING) -> "SymbolTable":
        """Read lines of `word id`, a sentencepiece `.model`, or a tokenizer's `.json`.

        Raises:
            InputError: If the file is malformed, or two words have the same id.
        """
        if Path(path).suffix == ".model":
            return cls(
                dict(enumerate(list_pieces(read_sentencepiece(path)))), get_display_name(path)
            )
        if Path(path).suffix == ".json":
            return cls(dict(enumerate(read_tokens(path))), get_display_name(path))
        words: dict[int, str] = {}
        with open_text(path, encoding) as stream:
            for line, word, fields in read_keyed_lines(stream, normalize_key=str):
                if len(fields) != 1 or not fields[0].isdecimal() or len(fields[0]) > 9:
                    raise InputError(
                        "expected `word id`, with an id of up to nine digits", line=line
                    )
                id = int(fields[0])
                if words.setdefault(id, word) != word:
                    raise InputError(f"id {id} is both {words[id]} and {word}", line=line)
        return cls(words, get_display_name(path))

    def items(self) -> Iterable[tuple[int, str]]:
        return self._words.items()

    def write(self, stream: IO[bytes]) -> None:
        stream.write("".join(f"{word} {id}\n" for id, word in self._words.items()).encode())

    def get_words(self, ids: Sequence[int]) -> list[str]:
        """Return each id's word, "" for id 0. Raise InputError for an unknown id."""
        try:
            return [self._words[id] if id else "" for id in ids]
        except KeyError as error:
            raise InputError(f"word id {error} is not in {self.name}") from None

    def get_ids(self, words: Sequence[str]) -> list[int]:
        """Return each word's id, ignoring case if there is no exact match, or raise InputError."""
        ids = self._ids
        return [ids[word] if word in ids else self._resolve_missing_word(word) for word in words]

    def find_oov_words(self, words: Sequence[str]) -> list[str]:
        return [word for word in words if normalize_word(word) not in self._ids]

    def _resolve_missing_word(self, word: str) -> int:
        if normalize_word(word) not in self._ids:
            raise InputError(f"the word {word!r} is not in {self.name}")
        return self._ids[normalize_word(word)]


def load_symbol_table(
    words: PathLike | SymbolTable | None, encoding: str = DEFAULT_ENCODING
) -> SymbolTable | None:
    """Read the table at a path, through a cache. A table or None is returned unchanged."""
    if words is None or isinstance(words, SymbolTable):
        return words
    register_input(words)
    return _read_cached_table(os.fspath(words), encoding, compute_file_fingerprint(words))


@lru_cache(maxsize=2)  # reading, scoring, writing and every k2 batch request the same table
def _read_cached_table(path: str, encoding: str, _fingerprint: int | None) -> SymbolTable:
    return SymbolTable.read(path, encoding)


class GrowingTable(SymbolTable):
    """Assigns the next id to each new word, for writing ids without an existing table."""

    def __init__(self) -> None:
        super().__init__({})

    def _resolve_missing_word(self, word: str) -> int:
        id = self._ids[word] = len(self._words)
        self._words[id] = word
        return id
