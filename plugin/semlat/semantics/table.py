"""A dictionary compiled into plain arrays, and the file that holds them."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, fields
from enum import IntEnum

import numpy as np

from semlat.arrays import Array, Bools, Bytes, Floats, Ints, pack_words, unpack_words
from semlat.errors import InputError, check_version
from semlat.files import PathLike, open_input, open_output
from semlat.formats.npy import read_npz, write_npz
from semlat.lattice.symbols import normalize_word
from semlat.semantics.entries import Entries, Sense
from semlat.semantics.lexicon import UNLISTED, Lexicon
from semlat.semantics.text import tokenize_text

FORMAT_VERSION = 1
MAX_FILE_BYTES = 1 << 30
MAX_CATEGORIES = 1_000
"""The statistics count each pair of them."""

_DTYPES = {
    **dict.fromkeys(("words", "categories", "endings", "notice"), np.uint8),
    "frequency": np.float32,
    "is_function_word": np.bool_,
    "passage_kind": np.int8,
}
"""The other arrays are int32."""
_FUNCTION_WORD_COUNT = 36
_MIN_FUNCTION_WORD_OCCURRENCES = 10
_MIN_SAMPLE_WORDS = 100_000
"""Words are counted as if in a text at least this long, so that a short glossary's stay rare."""


class PassageKind(IntEnum):
    TERM = 0
    DEFINITION = 1
    EXAMPLE = 2
    CODES = 3


@dataclass(frozen=True)
class Table:
    words: Bytes
    """Every form and code, packed. Word 0 is empty, and stands for any word not listed."""
    lemma: Ints
    category: Ints
    """An index into `categories`; 0 where the dictionary gives none."""
    frequency: Floats
    """The probability of each word in the language; 0 where unknown."""
    is_function_word: Bools
    categories: Bytes
    endings: Bytes
    """Pairs of an ending and its replacement, one after the other."""
    tokens: Ints
    """The words of all passages, each of which is one term, definition, example or code list."""
    passage_length: Ints
    passage_kind: Ints
    passage_sense: Ints
    headword: Ints
    """With `headword_sense`, which senses belong to which word."""
    headword_sense: Ints
    notice: Bytes

    def save(self, path: PathLike) -> None:
        with open_output(path) as stream:
            write_npz(stream, {"version": np.array(FORMAT_VERSION), **vars(self)})

    @classmethod
    def load(cls, path: PathLike) -> Table:
        with open_input(path) as stream:
            arrays = read_npz(stream, MAX_FILE_BYTES)
            with suppress(KeyError, UnicodeError):
                check_version(arrays["version"].tolist(), FORMAT_VERSION, "this table")
                table = cls(*(arrays[field.name] for field in fields(cls)))
                if table._is_valid():
                    return table
            raise InputError("damaged, or not a table made by `semlat dictionary`")

    def _is_valid(self) -> bool:
        """Whether every index is in range, which kernels do not check."""
        if any(
            array.ndim != 1 or array.dtype != _DTYPES.get(name, np.int32)
            for name, array in vars(self).items()
        ):
            return False
        words, categories, endings, _ = map(
            unpack_words, (self.words, self.categories, self.endings, self.notice)
        )
        by_word = (self.lemma, self.category, self.frequency, self.is_function_word)
        by_passage = (self.passage_length, self.passage_kind, self.passage_sense)
        upper_bounds = (
            *((ids, len(words) - 1) for ids in (self.lemma, self.tokens, self.headword)),
            (self.category, min(len(categories), MAX_CATEGORIES) - 1),
            (self.frequency, 1.0),
            (self.passage_length, len(self.tokens)),
            (self.passage_kind, max(PassageKind)),
            (self.passage_sense, len(self.passage_sense)),
            (self.headword_sense, int(self.passage_sense.max(initial=0))),
        )
        return bool(
            words[:1] == [""]
            and len(endings) % 2 == 0
            and {len(column) for column in by_word} == {len(words)}
            and len({len(column) for column in by_passage}) == 1
            and len(self.headword) == len(self.headword_sense)
            and 0 < self.passage_length.sum() == len(self.tokens)
            and all(((column >= 0) & (column <= maximum)).all() for column, maximum in upper_bounds)
        )


def compile_table(entries: Entries, base: Table | None = None) -> Table:
    """Compile `entries` into a table, which extends `base` if that is given."""
    base = base or _build_empty_table()
    base_lexicon = Lexicon(base.words, base.lemma, base.endings)
    ids = dict(base_lexicon.ids)

    def assign_ids(words: list[str]) -> list[int]:
        return [ids.setdefault(word, len(ids)) for word in words]

    passages = []
    headwords = []
    nonempty_senses = (
        (sense, sense_passages)
        for sense in entries.senses
        if (sense_passages := _tokenize_sense(sense))
    )
    for index, (sense, sense_passages) in enumerate(
        nonempty_senses, int(base.passage_sense.max(initial=-1)) + 1
    ):
        passages += [(assign_ids(words), kind, index) for kind, words in sense_passages]
        terms = [" ".join(normalize_word(term).split()) for term in sense.terms]
        headwords += [
            (word, index)
            for word in assign_ids([term for term in terms if term and " " not in term])
        ]
    if not passages:
        raise InputError("no term or definition has a word in it")
    assign_ids([*filter(None, entries.forms), *entries.frequencies])

    lemma, category, categories = _analyse_words(entries, base, base_lexicon, ids)
    if len(categories) > MAX_CATEGORIES:
        raise InputError(f"the parts of speech are past the limit of {MAX_CATEGORIES:,}")
    headword, headword_sense = np.array(headwords, np.int32).reshape(-1, 2).T
    if not entries.endings:  # such a source lists lemmas, whatever they look like in the base
        lemma[headword] = headword
    tokens = np.array([word for words, _, _ in passages for word in words], np.int32)
    is_function_word = np.zeros(len(ids), bool)
    is_function_word[: len(base.lemma)] = base.is_function_word
    frequency = np.zeros(len(ids), np.float32)
    frequency[: len(base.lemma)] = base.frequency
    if len(base.tokens) == 0:
        is_function_word[_select_function_words(entries, ids)] = True
        if entries.frequencies:
            probabilities = np.minimum(list(entries.frequencies.values()), 1.0)
            frequency[assign_ids(list(entries.frequencies))] = probabilities
        else:
            frequency[:] = np.bincount(tokens, minlength=len(ids)) / max(
                len(tokens), _MIN_SAMPLE_WORDS
            )

    def append_values(old: Array, new: object) -> Array:
        return np.concatenate((old, np.array(new, old.dtype)))

    return Table(
        words=pack_words(ids),
        lemma=lemma,
        category=category,
        frequency=frequency,
        is_function_word=is_function_word,
        categories=pack_words(categories),
        endings=append_values(
            base.endings, pack_words(part for rule in entries.endings for part in rule)
        ),
        tokens=append_values(base.tokens, tokens),
        passage_length=append_values(base.passage_length, [len(words) for words, _, _ in passages]),
        passage_kind=append_values(base.passage_kind, [kind for _, kind, _ in passages]),
        passage_sense=append_values(base.passage_sense, [index for _, _, index in passages]),
        headword=append_values(base.headword, headword),
        headword_sense=append_values(base.headword_sense, headword_sense),
        notice=append_values(base.notice, pack_words(entries.notice.splitlines())),
    )


def _tokenize_sense(sense: Sense) -> list[tuple[PassageKind, list[str]]]:
    codes = [f"<subject:{'_'.join(normalize_word(name).split())}>" for name in sense.subjects]
    codes += [f"<class:{'_'.join(normalize_word(name).split())}>" for name in sense.classes]
    passages = [
        *((PassageKind.TERM, tokenize_text(term)) for term in sense.terms),
        *(
            (PassageKind.DEFINITION, tokenize_text(clause))
            for clause in sense.definition.split(";")
        ),
        *((PassageKind.EXAMPLE, tokenize_text(example)) for example in sense.examples),
        (PassageKind.CODES, codes),
    ]
    return [(kind, words) for kind, words in passages if words]


def _analyse_words(
    entries: Entries, base: Table, base_lexicon: Lexicon, ids: dict[str, int]
) -> tuple[Ints, Ints, list[str]]:
    """Return the lemma and category of every word in `ids`, and add missing lemmas to it."""
    categories = {name: index for index, name in enumerate(unpack_words(base.categories))}
    lemma = base.lemma.tolist()
    category = base.category.tolist()
    while len(lemma) < len(ids):
        for word in list(ids)[len(lemma) :]:
            if analysis := entries.analyse_word(word):
                lemma.append(ids.setdefault(analysis.lemma, len(ids)))
                category.append(categories.setdefault(analysis.category, len(categories)))
            else:
                stem = base_lexicon.find_stem_id(word)
                lemma.append(base_lexicon.lemma[stem] if stem != UNLISTED else ids[word])
                category.append(0)
    return np.array(lemma, np.int32), np.array(category, np.int32), list(categories)


def _select_function_words(entries: Entries, ids: dict[str, int]) -> list[int]:
    words = entries.function_words
    if words is None:
        counts = Counter(
            word for sense in entries.senses for word in tokenize_text(sense.definition)
        )
        most_frequent = counts.most_common(_FUNCTION_WORD_COUNT)
        words = [word for word, count in most_frequent if count >= _MIN_FUNCTION_WORD_OCCURRENCES]
    return [ids[word] for word in words if word in ids]


def _build_empty_table() -> Table:
    columns: dict[str, Array] = {
        field.name: np.zeros(0, _DTYPES.get(field.name, np.int32)) for field in fields(Table)
    }
    for name in ("lemma", "category", "frequency", "is_function_word"):
        columns[name] = np.zeros(1, columns[name].dtype)
    columns["words"] = columns["categories"] = pack_words([""])
    return Table(**columns)
