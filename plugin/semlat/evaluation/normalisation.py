"""The form in which references and hypotheses are compared."""

import functools
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from semlat.defaults import DEFAULT_ENCODING
from semlat.files import PathLike
from semlat.formats.tables import read_pairs
from semlat.lattice.symbols import normalize_word

Spelling: TypeAlias = Callable[[str], str]
"""Maps a word to the form that is compared, or to "" if it is ignored. A Normaliser is one."""

_SIGNIFICANT_PUNCTUATION = "#%&@\u00a7\u2030[]{}"
"""These are spoken, or delimit a tag such as `[noise]`."""


@dataclass(frozen=True)
class Normaliser:
    """By default, ignores case and the punctuation around words.

    Attributes:
        case_sensitive: Compare code points, with no case folding or Unicode normalisation.
        keep_punctuation: Count punctuation as part of its word.
        english: First apply Whisper's English normaliser, which unifies numbers, contractions
            and British spellings, and drops hesitations and bracketed text.
        characters: Compare characters other than spaces, for the character error rate.
        variants: The standard spelling of each variant, such as `{"mr": "mister"}`.

    Raises:
        ValueError: If `english` is combined with `case_sensitive` or `keep_punctuation`.
    """

    case_sensitive: bool = False
    keep_punctuation: bool = False
    english: bool = False
    characters: bool = False
    variants: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.english and (self.case_sensitive or self.keep_punctuation):
            raise ValueError("english=True excludes case_sensitive and keep_punctuation")

    def __call__(self, word: str) -> str:
        """Normalise one word, without `english` and `characters`, which need the whole text."""
        word = self._simplify_word(word)
        return self._standard_forms.get(word, word)

    def with_variants(
        self, path: PathLike | None, encoding: str = DEFAULT_ENCODING
    ) -> "Normaliser":
        """Return a copy whose `variants` are the lines of a file, such as `mr mister`."""
        return replace(
            self, variants=read_pairs(path, "variant standard", encoding) if path else {}
        )

    def tokenise(self, words: Sequence[str]) -> list[str]:
        """Return the words or characters that are compared."""
        if self.english:
            words = _load_english_normaliser()(" ".join(map(normalize_word, words))).split()
        tokens = list(filter(None, map(self, words)))
        if not self.characters:
            return tokens
        return [x for x in "".join(tokens) if self.keep_punctuation or not _is_punctuation(x)]

    @functools.cached_property
    def _standard_forms(self) -> dict[str, str]:
        simplify = self._simplify_word
        return {simplify(variant): simplify(word) for variant, word in self.variants.items()}

    def _simplify_word(self, word: str) -> str:
        if not (self.keep_punctuation or word.isalpha()):
            word = _strip_punctuation(word)
        return word if self.case_sensitive else normalize_word(word)


DEFAULT_NORMALISER = Normaliser()


def split_words(transcript: Sequence[str]) -> Sequence[str]:
    """Split a string at whitespace; return a sequence of words unchanged."""
    return transcript.split() if isinstance(transcript, str) else transcript


def tokenise_transcript(transcript: Sequence[str], spelling: Spelling) -> list[str]:
    """Return the tokens that are compared, given a string or its words."""
    words = split_words(transcript)
    if isinstance(spelling, Normaliser):
        return spelling.tokenise(words)
    return list(filter(None, map(spelling, words)))


def is_word_level(spelling: Spelling) -> bool:
    """Return whether each word maps to at most one token, whatever its neighbours."""
    return not (isinstance(spelling, Normaliser) and (spelling.english or spelling.characters))


def _is_punctuation(character: str) -> bool:
    return unicodedata.category(character)[0] == "P" and character not in _SIGNIFICANT_PUNCTUATION


def _strip_punctuation(word: str) -> str:
    """Strip both ends, but keep a number's sign or leading decimal point."""
    start, end = 0, len(word)
    while end and _is_punctuation(word[end - 1]):
        end -= 1
    while start < end and _is_punctuation(word[start]):
        start += 1
    prefix = word[:start]
    if word[start : start + 1].isdigit() and not prefix.endswith(("..", "--")):
        start = len(prefix.removesuffix(".").removesuffix("-"))
    return word[start:end]


@functools.cache
def _load_english_normaliser() -> Callable[[str], str]:
    from whisper_normalizer.english import EnglishTextNormalizer

    normaliser: Callable[[str], str] = EnglishTextNormalizer(compat="whisper")
    return normaliser
