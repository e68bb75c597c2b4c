"""A dictionary ready for use, with the measures of Demetriou, Atwell and Souter."""

import hashlib
import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, SupportsIndex

import numpy as np

from semlat.arrays import Array, Floats, Ints, compute_row_splits, make_readonly_array
from semlat.cache import load_or_build_arrays
from semlat.defaults import DEFAULT_ENCODING
from semlat.errors import InputError, check_type
from semlat.files import PathLike
from semlat.semantics.glossary import read_glossary
from semlat.semantics.lexicon import Lexicon
from semlat.semantics.overlap import compute_associations, compute_pair_means
from semlat.semantics.sparse import SparseMatrix
from semlat.semantics.table import Table, compile_table

BUNDLED_TABLE = Path(__file__).parent.parent / "data" / "wordnet.npz"
MAX_WORDS_COMPARED = 5_000

_STATISTICS_VERSION = 1
_MAX_HYPOTHESES_PER_BATCH = 2_000


class Dictionary:
    """Arrays are indexed by the ids of `lexicon`, in which a lemma is a word like any other.

    Threads can share a dictionary. The bundled one pickles by reference, and others by value.
    """

    def __init__(self, name: str, arrays: Mapping[str, Array], is_bundled: bool = False) -> None:
        def load_matrix(name: str) -> SparseMatrix:
            parts = (arrays[f"{name}.{field}"] for field in SparseMatrix._fields)
            return SparseMatrix(*(make_readonly_array(part, part.dtype) for part in parts))

        self.name = name
        self._is_bundled = is_bundled
        self.lexicon = Lexicon(arrays["words"], arrays["lemma"], arrays["endings"])
        self.frequency: Floats = arrays["frequency"]
        self.lemma_frequency: Floats = arrays["lemma_frequency"]
        self.content: Floats = arrays["content"]
        """From 0 for a function word to 1 for a rare one."""
        self.cooccurrence = load_matrix("together")
        """The number of entries that have both lemmas."""
        self.marginal: Floats = arrays["company"]
        """Scaled so that two lemmas' product is their cooccurrence under independence."""
        self.vectors: Floats = arrays["vectors"]
        self.word_pairs = load_matrix("word_pairs")
        self.pair_totals: Floats = arrays["pair_totals"]
        self.text_frequency: Floats = arrays["text_frequency"]
        self.register: Floats = arrays["register"]
        self.word_class: Ints = arrays["word_class"]
        self.class_pairs: Floats = arrays["class_pairs"]
        self.class_totals: tuple[Floats, Floats] = self.class_pairs.sum(1), self.class_pairs.sum(0)
        self.class_triples = load_matrix("class_triples")
        self.primitive_matrix = load_matrix("primitives")
        """Each lemma's primitives."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        if self._is_bundled and type(self) is Dictionary:
            return load_dictionary, ()
        return super().__reduce_ex__(protocol)

    def __copy__(self) -> Self:
        """A copy is made to be modified, so it pickles by value."""
        dictionary = object.__new__(type(self))
        vars(dictionary).update(vars(self), _is_bundled=False)
        return dictionary

    def lemma(self, word: str) -> str | None:
        """Return the lemma of `word`, or None if it is not listed."""
        return self.lexicon.words[self._find_lemma_id(word)] or None

    def primitives(self, word: str) -> frozenset[str]:
        """Return the definition words and codes of all senses of `word`; empty if unlisted."""
        ids = self.primitive_matrix.get_columns(self._find_lemma_id(word)).tolist()
        return frozenset(self.lexicon.words[word_id] for word_id in ids)

    def association(self, first: str, second: str) -> float:
        """Return the intersection over union of two words' primitives: the paper's equation 1.

        The paper prints it inverted; this follows its text. Two empty meanings give 0.
        """
        return float(self.compute_associations([first, second])[0, 1])

    def activity(self, words: Sequence[str]) -> float:
        """Return the mean association over all word pairs (equation 2); 0 below two words."""
        return self.compute_activities([words.split() if isinstance(words, str) else words])[0]

    def compute_activities(self, hypotheses: Sequence[Sequence[str]]) -> list[float]:
        """Return the activity of each of `hypotheses`."""
        if len(hypotheses) <= _MAX_HYPOTHESES_PER_BATCH:
            distinct = set[str]().union(*hypotheses)
            if len(distinct) <= MAX_WORDS_COMPARED or len(hypotheses) == 1:
                row = dict(zip(distinct, itertools.count()))
                rows = map(row.__getitem__, itertools.chain.from_iterable(hypotheses))
                words = np.fromiter(rows, np.int64)
                row_splits = compute_row_splits([*map(len, hypotheses)])
                associations = self.compute_associations(list(row))
                return list(compute_pair_means(associations, words, row_splits).tolist())
        half = len(hypotheses) // 2
        return self.compute_activities(hypotheses[:half]) + self.compute_activities(
            hypotheses[half:]
        )

    def compute_associations(self, words: Sequence[str]) -> Floats:
        """Return the association matrix of `words`, of shape (len(words), len(words))."""
        if len(words) > MAX_WORDS_COMPARED:
            raise InputError(f"activity is limited to {MAX_WORDS_COMPARED:,} distinct words")
        ids = np.array([self.lexicon.find_id(word) for word in words], np.int64)
        return compute_associations(self.primitive_matrix, self.lexicon.lemma[ids].astype(np.int64))

    def _find_lemma_id(self, word: str) -> int:
        return int(self.lexicon.lemma[self.lexicon.find_id(word)])


def load_dictionary(
    source: PathLike | None = None,
    glossaries: PathLike | Iterable[PathLike] = (),
    encoding: str = DEFAULT_ENCODING,
) -> Dictionary:
    """Load a dictionary. The first load derives its statistics, and later ones map the cache.

    Args:
        source: A compiled `.npz` table or a glossary file. The default is the bundled WordNet.
        glossaries: One or more glossary files whose entries are added.
        encoding: The text encoding of the glossaries.

    Raises:
        InputError: If a file is missing or malformed.
    """
    check_type(source, str | os.PathLike | None, "source")
    check_type(glossaries, Iterable | os.PathLike, "glossaries")
    path = BUNDLED_TABLE if source is None else Path(source)
    glossaries = [glossaries] if isinstance(glossaries, str | os.PathLike) else glossaries
    additions = [read_glossary(glossary, encoding) for glossary in glossaries]

    def build_arrays() -> dict[str, Array]:
        from semlat.semantics.statistics import derive_statistics  # SciPy is slow to import

        is_table = path.suffix.lower() == ".npz"
        table = Table.load(path) if is_table else compile_table(read_glossary(path, encoding))
        for entries in additions:
            table = compile_table(entries, table)
        return derive_statistics(table)

    glossary_hash = hashlib.sha256(
        repr([(glossary.senses, glossary.forms) for glossary in additions]).encode()
    )
    cache_key = f"dictionary {_STATISTICS_VERSION} {encoding}"
    arrays = load_or_build_arrays(
        path, cache_key, build_arrays, variant=glossary_hash.hexdigest() if additions else ""
    )
    name = "WordNet" if source is None else os.fspath(source)
    return Dictionary(name, arrays, is_bundled=source is None and not additions)


def resolve_dictionary(
    dictionary: Dictionary | PathLike | None, encoding: str = DEFAULT_ENCODING
) -> Dictionary:
    """Return `dictionary`, loading it if it is a path, or the bundled one if it is None."""
    check_type(dictionary, Dictionary | str | os.PathLike | None, "dictionary")
    if isinstance(dictionary, Dictionary):
        return dictionary
    return load_dictionary(dictionary, encoding=encoding)
