"""The statistics that the scorers need, derived from a dictionary table once and then cached."""

import numpy as np
from scipy import sparse

from semlat.arrays import Array, Bools, Floats, Ints
from semlat.semantics.sparse import SparseMatrix
from semlat.semantics.table import PassageKind, Table

_MIN_FREQUENCY = 3e-8
_FUNCTION_WORD_FREQUENCY = 2e-3
"""A word of this probability counts half as much, as evidence of meaning, as a rare one."""
_TOPIC_DIMENSIONS = 96
_MAX_TOPIC_FEATURES = 20_000
_SINGLETON_CLASS_COUNT = 300
_LANGUAGE_PRIOR_WORDS = 200_000
_MAX_TOKENS_PER_PASSAGE = 400


def derive_statistics(table: Table) -> dict[str, Array]:
    """Return the arrays from which a `Dictionary` is constructed."""
    word_count = len(table.lemma)
    passage = np.repeat(np.arange(len(table.passage_kind)), table.passage_length)
    kind = table.passage_kind[passage]
    frequency = np.maximum(table.frequency, _MIN_FREQUENCY).astype(np.float64)
    lemma_frequency = np.maximum(
        np.bincount(table.lemma, table.frequency, word_count), _MIN_FREQUENCY
    )
    content = _FUNCTION_WORD_FREQUENCY / (_FUNCTION_WORD_FREQUENCY + lemma_frequency)
    content[0] = 0.0

    cooccurrence = _count_cooccurrences(table, passage, kind)
    marginal = np.asarray(cooccurrence.sum(axis=1), np.float64).ravel()
    marginal /= np.sqrt(max(marginal.sum(), 1.0))

    is_prose = (kind == PassageKind.DEFINITION) | (kind == PassageKind.EXAMPLE)
    is_phrase = is_prose | ((kind == PassageKind.TERM) & (table.passage_length[passage] > 1))
    word_pairs = _count_pairs(table.tokens, passage, is_phrase, word_count)

    def estimate_frequency(mask: Bools) -> Floats:
        counts = (
            np.bincount(table.tokens[mask], minlength=word_count)
            + _LANGUAGE_PRIOR_WORDS * frequency
        )
        return np.asarray(counts / (np.count_nonzero(mask) + _LANGUAGE_PRIOR_WORDS))

    word_class = _assign_word_classes(table)
    classes = word_class[table.tokens]
    class_count = int(word_class.max()) + 1
    first, second, third = _extract_ngrams(classes, passage, is_prose, 3)
    return {
        "words": table.words,
        "lemma": table.lemma,
        "endings": table.endings,
        "frequency": frequency,
        "lemma_frequency": lemma_frequency,
        "content": content,
        **_export_matrix("primitives", _build_primitive_matrix(table, passage, kind)),
        **_export_matrix("together", cooccurrence),
        "company": marginal,
        "vectors": _compute_topic_vectors(cooccurrence, marginal, content, lemma_frequency),
        **_export_matrix("word_pairs", word_pairs),
        "pair_totals": np.asarray(word_pairs.sum(axis=1), np.float64).ravel(),
        "text_frequency": estimate_frequency(is_phrase),
        "register": np.log(estimate_frequency(kind == PassageKind.EXAMPLE) / frequency),
        "word_class": word_class,
        "class_pairs": _count_pairs(classes, passage, is_prose, class_count).toarray(),
        **_export_matrix(
            "class_triples",
            _count_cells(
                first * class_count + second, third, (class_count * class_count, class_count)
            ),
        ),
    }


def _count_cells(rows: Ints, columns: Ints, shape: tuple[int, int]) -> sparse.csr_matrix:
    return sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, columns)), shape)


def _count_pairs(values: Ints, passage: Ints, mask: Bools, word_count: int) -> sparse.csr_matrix:
    first, second = _extract_ngrams(values, passage, mask, 2)
    return _count_cells(first, second, (word_count, word_count))


def _export_matrix(name: str, matrix: sparse.csr_matrix) -> dict[str, Array]:
    matrix.sort_indices()
    parts = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data
    return {
        f"{name}.{field}": part for field, part in zip(SparseMatrix._fields, parts, strict=True)
    }


def _extract_ngrams(values: Ints, passage: Ints, mask: Bools, length: int) -> list[Ints]:
    """Return the columns of all n-grams of `length` within one passage selected by `mask`."""
    begins = np.flatnonzero(mask[: 1 - length] & (passage[: 1 - length] == passage[length - 1 :]))
    return [values[begins + offset] for offset in range(length)]


def _build_primitive_matrix(table: Table, passage: Ints, kind: Ints) -> sparse.csr_matrix:
    """The paper's meanings: for each headword, the lemmas and codes of all its senses."""
    word_count = len(table.lemma)
    sense_count = int(table.passage_sense.max(initial=0)) + 1
    lemma = table.lemma[table.tokens]
    is_function_word = table.is_function_word[table.tokens] | table.is_function_word[lemma]
    mask = ((kind == PassageKind.DEFINITION) | (kind == PassageKind.CODES)) & ~is_function_word
    is_defined = ~table.is_function_word[table.headword]
    word_senses = _count_cells(
        table.headword[is_defined], table.headword_sense[is_defined], (word_count, sense_count)
    )
    return word_senses @ _count_cells(
        table.passage_sense[passage[mask]], lemma[mask], (sense_count, word_count)
    )


def _count_cooccurrences(table: Table, passage: Ints, kind: Ints) -> sparse.csr_matrix:
    """Count for each two lemmas the examples, or terms with their definition, that have both."""
    num_passages = len(table.passage_kind)
    group = np.where(
        kind == PassageKind.EXAMPLE, passage, num_passages + table.passage_sense[passage]
    )
    position = np.arange(len(group)) - np.searchsorted(passage, passage)
    mask = (kind != PassageKind.CODES) & (position < _MAX_TOKENS_PER_PASSAGE)
    shape = (int(group.max(initial=0)) + 1, len(table.lemma))
    incidence = _count_cells(group[mask], table.lemma[table.tokens[mask]], shape).sign()
    cooccurrence = (incidence.T @ incidence).tocsr()
    cooccurrence -= sparse.diags(cooccurrence.diagonal())
    return cooccurrence.astype(np.float32)


def _compute_topic_vectors(
    cooccurrence: sparse.csr_matrix, marginal: Floats, content: Floats, frequency: Floats
) -> Floats:
    """Return each lemma's positive PMI vector, reduced in dimension and mean-centred."""
    features = np.argsort(-marginal, kind="stable")[:_MAX_TOPIC_FEATURES]
    pairs = cooccurrence[:, features].tocoo()
    pmi = np.log((pairs.data + 0.5) / (marginal[pairs.row] * marginal[features[pairs.col]] + 0.5))
    pmi = np.maximum(pmi, 0.0)
    pmi /= np.sqrt(np.bincount(pairs.row, pmi**2) + 1e-12)[pairs.row]
    matrix = sparse.csr_matrix((pmi.astype(np.float32), (pairs.row, pairs.col)), pairs.shape)
    matrix.eliminate_zeros()

    # Subspace iteration. Only inner products are used, so any basis of the subspace will do.
    basis = np.random.default_rng(0).standard_normal((len(features), _TOPIC_DIMENSIONS), np.float32)
    for _ in range(3):
        basis = np.linalg.qr(matrix.T @ (matrix @ basis))[0]
    vectors = matrix @ basis
    length = np.linalg.norm(vectors, axis=1)
    vectors /= np.maximum(length, 1e-9)[:, None]
    weight = (content * (length > 0)).astype(np.float32)
    vectors -= (weight * frequency) @ vectors / max(float(weight @ frequency), 1e-30)
    return np.asarray(vectors * weight[:, None], np.float32)


def _assign_word_classes(table: Table) -> Ints:
    """Give each of the most frequent words its own class, and the rest their category."""
    word_class = table.category.astype(np.int64)
    most_frequent = np.argsort(-table.frequency, kind="stable")[:_SINGLETON_CLASS_COUNT]
    uncategorized = np.flatnonzero((table.category == 0) & (table.frequency > 5e-5))
    singletons = np.union1d(
        most_frequent,
        uncategorized[np.argsort(-table.frequency[uncategorized])][:_SINGLETON_CLASS_COUNT],
    )
    word_class[singletons] = word_class.max() + 1 + np.arange(len(singletons))
    return word_class
