"""A grammar as a constraint on a k2 lattice."""

import functools
import os
from collections.abc import Sequence
from typing import Any

import k2

from semlat.defaults import DEFAULT_MAX_ARCS, DEFAULT_NBEST_SIZE
from semlat.errors import check_type
from semlat.files import PathLike
from semlat.files.input_tracking import compute_file_fingerprint
from semlat.grammar.grammar import Grammar, load_grammar
from semlat.k2.constraint import BatchConstraint
from semlat.k2.from_fsa import AnyWeights, Batch, WordTable, check_length, convert_table
from semlat.k2.intersection import prepare_lattice
from semlat.lattice import Result
from semlat.recognition.lattice import Recogniser
from semlat.tokens.outputs import find_oov_words

BatchTarget = str | Sequence[str | None] | None
"""One target for the whole batch, or one per lattice."""

_MAX_CACHED_GRAMMARS = 8

_build_cached_recogniser = functools.lru_cache(maxsize=_MAX_CACHED_GRAMMARS)(Recogniser)
"""Expanding a grammar takes longer than applying it."""


@functools.lru_cache(maxsize=_MAX_CACHED_GRAMMARS)
def _load_cached_grammar(path: str, _fingerprint: int | None) -> Grammar:
    return load_grammar(path)


def get_recogniser(grammar: Grammar | Recogniser | PathLike, **settings: Any) -> Recogniser:
    """Return a cached recogniser. A path is loaded again only when that file changes."""
    check_type(grammar, Grammar | Recogniser | str | os.PathLike, "grammar")
    if isinstance(grammar, str | os.PathLike):
        grammar = _load_cached_grammar(os.fspath(grammar), compute_file_fingerprint(grammar))
    if isinstance(grammar, Grammar):
        return _build_cached_recogniser(grammar, **settings)
    if settings:
        raise TypeError(
            f"grammar is a Recogniser, so pass {', '.join(settings)} to its constructor"
        )
    return grammar


def broadcast_target(target: BatchTarget, lattice_count: int) -> Sequence[str | None]:
    if target is None or isinstance(target, str):
        return [target] * lattice_count
    check_length(target, lattice_count, "target")
    return target


def constrain(
    lattice: k2.Fsa,
    word_table: WordTable,
    grammar: Grammar | Recogniser | PathLike,
    target: BatchTarget = None,
    *,
    keep_rejected: bool = True,
    weights: AnyWeights = None,
    n: int = DEFAULT_NBEST_SIZE,
    max_arcs: int = DEFAULT_MAX_ARCS,
    **settings: Any,
) -> k2.Fsa:
    """Keep the paths that `grammar` accepts, and add its log weights to their scores.

    A finite-state grammar is intersected on the lattice's device, and only the paths near the best
    one and near the best sentence are copied to the CPU for the acceptance decision.

    Args:
        lattice: An Fsa or FsaVec. An automaton with no path stays empty.
        word_table: The symbols of its `aux_labels`.
        grammar: A grammar, the path of one, or a `Recogniser`.
        target: Restricts the grammar, for the whole batch or per lattice.
        keep_rejected: Whether a rejected lattice is returned unchanged, or else empty.
        weights: The weight of each score column.
        n: How many word sequences remain if the grammar is not finite-state, or if the
            intersection would exceed `max_arcs`.
        max_arcs: The arc limit for each lattice.
        **settings: Keywords of `Recogniser`, such as `soft` and `threshold`.

    Returns:
        A new lattice with `grammar_scores`, which are included in `scores` and `lm_scores`, and
        `in_grammar`, a list with one bool per automaton.
    """
    base_recogniser = get_recogniser(grammar, **settings)
    table = convert_table(word_table)
    source = prepare_lattice(lattice, table, max_arcs, weights)
    base_recogniser.check_vocabulary(functools.partial(find_oov_words, table), table.name)
    targets = broadcast_target(target, source.shape[0])
    recognisers = [*map(base_recogniser.with_target, targets)]
    result = BatchConstraint(source, table, recognisers, max_arcs).build_result(keep_rejected, n)
    return result if len(lattice.shape) == 3 else result[0]


def get_meanings(
    best_paths: k2.Fsa, word_table: WordTable, grammar: Grammar | Recogniser | PathLike
) -> list[dict[str, Any] | None]:
    """Return the meaning of each automaton's best path, or None if it is empty or has no parse."""
    check_type(best_paths, k2.Fsa, "best_paths")
    parser = get_recogniser(grammar).parser
    texts = [
        lattice and Result.from_best_path(lattice).text
        for lattice in Batch(best_paths, word_table).lattices
    ]
    parses = [parser.find_best_parse(text.split()) if text else None for text in texts]
    return [parse.meaning if parse else None for parse in parses]
