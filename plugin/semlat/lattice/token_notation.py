"""The notations of token tables, normalised to each token's bytes, kind and word boundaries."""

import re
import unicodedata
from collections.abc import Iterable
from enum import Enum, StrEnum, auto
from itertools import count
from typing import NamedTuple

from semlat.lattice.segmentation import has_unspaced_script
from semlat.lattice.symbols import PUNCTUATION, SEPARATORS, WORD_START, is_silence

BLANK_NAMES = ("<blk>", "<blank>", "<ctc_blank>", "<b>", "<eps>", "<pad>", "[pad]")
"""In order of precedence, for a table that lists more than one."""

BYTE_TOKEN = re.compile(r"<0x([0-9A-Fa-f]{2})>")
_SPECIAL_TOKEN = re.compile(r"<.+>|\[.+\]")
_UNKNOWN_NAMES = ("<unk>", "[unk]", "<spoken_noise>")


def _build_byte_alphabet(unchanged: Iterable[int], substitutes: Iterable[str]) -> dict[str, int]:
    """Map characters to bytes: `unchanged` bytes are themselves, the others take `substitutes`."""
    alphabet = {chr(byte): byte for byte in unchanged}
    other_bytes = [byte for byte in range(256) if chr(byte) not in alphabet]
    return alphabet | dict(zip(substitutes, other_bytes, strict=False))


_GPT2_ALPHABET = _build_byte_alphabet(
    [*range(33, 127), *range(161, 173), *range(174, 256)], map(chr, count(256))
)
_ICEFALL_ALPHABET = {WORD_START: 32} | _build_byte_alphabet(
    range(32, 127),
    (letter for letter in map(chr, count(256)) if unicodedata.is_normalized("NFKC", letter)),
)
_ICEFALL_LEAD_BYTES = {
    letter for letter, byte in _ICEFALL_ALPHABET.items() if byte == 0xC3 or 0xE0 <= byte <= 0xED
}
"""Languages such as Croatian stay within icefall's alphabet, but use none of these characters."""


class Notation(StrEnum):
    """How a table writes word boundaries and bytes."""

    CHARACTERS = auto()
    """Characters, with a separator token or in a script without spaces."""
    SENTENCEPIECE = auto()
    """U+2581 starts a word."""
    ICEFALL_BYTES = auto()
    """As SENTENCEPIECE, with one character for each byte."""
    GPT2_BYTES = auto()
    """One character for each byte, of which U+0120 is the space."""
    SUBWORD_NMT = auto()
    """`@@` ends a piece that does not end its word."""
    WORDPIECE = auto()
    """`##` starts a piece that does not start its word."""
    WORDS = auto()
    """No boundary is marked, so each token is a word."""


class TokenKind(Enum):
    TEXT = auto()
    PUNCTUATION = auto()
    SEPARATOR = auto()
    BLANK = auto()
    SILENCE = auto()
    SPECIAL = auto()
    """A control token or a tag, such as `</s>` or `<|en|>`, which stands for no speech."""
    UNKNOWN = auto()
    """Speech that the model cannot write."""


class Token(NamedTuple):
    """A token in any notation. A word boundary lies wherever either neighbour asks for one."""

    text: bytes
    """UTF-8 without boundary marks. It may hold only part of a character."""
    kind: TokenKind
    starts_word: bool = False
    ends_word: bool = False

    @property
    def is_unspaced(self) -> bool:
        """Whether it starts with a character, or its first bytes, of a script without spaces."""
        return self.text[:1] >= b"\xe0" and has_unspaced_script(
            (self.text + b"\xa0\xa0\xa0").decode(errors="replace")[0]
        )


def detect_notation(names: Iterable[str]) -> Notation:
    """Return the notation of a whole table, given the names of its tokens."""
    names = list(names)
    pieces = [name for name in names if not _SPECIAL_TOKEN.fullmatch(name)]
    letters = set("".join(pieces))
    long_pieces = [piece for piece in pieces if len(piece) > 1]
    fits_icefall_alphabet = WORD_START in letters and letters <= _ICEFALL_ALPHABET.keys()
    if fits_icefall_alphabet and letters & _ICEFALL_LEAD_BYTES:
        return Notation.ICEFALL_BYTES
    if any(piece.startswith(WORD_START) for piece in long_pieces):
        return Notation.SENTENCEPIECE
    if any(piece.startswith("\u0120") for piece in long_pieces):
        return Notation.GPT2_BYTES
    if any(piece.endswith("@@") and piece.strip("@") for piece in long_pieces):
        return Notation.SUBWORD_NMT
    if any(piece.startswith("##") and piece.strip("#") for piece in long_pieces):
        return Notation.WORDPIECE
    if any(name.lower() in SEPARATORS for name in names) or any(map(has_unspaced_script, letters)):
        return Notation.CHARACTERS
    return Notation.WORDS


def parse_token(name: str, notation: Notation) -> Token:
    """Normalise the token that a table in `notation` lists as `name`."""
    lower_name = name.lower()
    if lower_name in BLANK_NAMES:
        return Token(b"", TokenKind.BLANK)
    if lower_name in _UNKNOWN_NAMES:
        return Token(name.encode(), TokenKind.UNKNOWN)
    if is_silence(name) or (lower_name == "sil" and notation is Notation.WORDS):
        return Token(b"", TokenKind.SILENCE)
    if lower_name == "<space>" or (name == "|" and notation is Notation.CHARACTERS):
        name = " "
    elif not name or (_SPECIAL_TOKEN.fullmatch(name) and not BYTE_TOKEN.fullmatch(name)):
        return Token(b"", TokenKind.SPECIAL)
    spaced_text = _decode_name(name, notation)
    text = b" ".join(spaced_text.split())
    if not text:
        return Token(b"", TokenKind.SEPARATOR, starts_word=True, ends_word=True)
    characters = text.decode(errors="replace")
    kind = TokenKind.TEXT if characters.strip(PUNCTUATION) else TokenKind.PUNCTUATION
    starts_word = spaced_text[:1].isspace() or Token(text, kind).is_unspaced
    ends_word = spaced_text[-1:].isspace() or has_unspaced_script(characters[-1])
    return Token(text, kind, starts_word, ends_word)


def _decode_name(name: str, notation: Notation) -> bytes:
    """Return the token's bytes, with a space for each word boundary that it marks."""
    if byte := BYTE_TOKEN.fullmatch(name):
        return bytes.fromhex(byte[1])
    match notation:
        case Notation.GPT2_BYTES if set(name) <= _GPT2_ALPHABET.keys():
            return bytes(map(_GPT2_ALPHABET.__getitem__, name))
        case Notation.ICEFALL_BYTES if set(name) <= _ICEFALL_ALPHABET.keys():
            return bytes(map(_ICEFALL_ALPHABET.__getitem__, name))
        case Notation.SUBWORD_NMT:
            name = name.removesuffix("@@") if name.endswith("@@") else f"{name} "
        case Notation.WORDPIECE:
            name = name.removeprefix("##") if name.startswith("##") else f" {name}"
        case Notation.WORDS:
            name = f" {name}"
    return name.replace(WORD_START, " ").encode()
