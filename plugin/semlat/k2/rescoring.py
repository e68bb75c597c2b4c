"""Rescoring functions with icefall's conventions, which run the command line's pipeline."""

import math
import os
from collections.abc import Sequence
from typing import Any

import k2

from semlat.defaults import DEFAULT_MAX_ARCS
from semlat.errors import InputError, SemlatError, check_type
from semlat.files import PathLike
from semlat.grammar.grammar import Grammar
from semlat.k2.attributes import ACCEPTANCE_FLAGS, set_member_values
from semlat.k2.constraint import has_labels_for_words
from semlat.k2.context import Context, get_default_scorer, map_ids_to_documents
from semlat.k2.from_fsa import AnyWeights, Batch, WordTable, get_column_weights
from semlat.k2.grammars import BatchTarget, broadcast_target, get_recogniser
from semlat.k2.to_fsa import convert_to_fsa
from semlat.lattice import ACOUSTIC, LM, SCORE, Lattice, Result
from semlat.lattice.paths import extract_path
from semlat.lm.ngram import NgramModel
from semlat.lm.rescoring import NgramRescorer
from semlat.pipeline import Rescorer, Weights
from semlat.recognition.lattice import Recogniser
from semlat.semantics.activity import ActivityScorer, Search
from semlat.semantics.scorer import SemanticScorer

Scales = Sequence[float] | float | None

_RERANKABLE_SOURCES = (NgramRescorer, SemanticScorer)
_ANCHOR_SCALE_RATIO = 10.0
_MAX_SCALE_OVER_ANCHOR = 2.0
"""So icefall's scales of 0.1 to 2 have the anchor 1, and Kaldi's of 7 to 17 the anchor 10. A path
that is best below an anchor loses at most its LM difference there, but one above it loses more."""
_ANCHOR_BEAM_FACTOR = 2.0
"""Widens the beam at an anchor, so that it holds the best paths at the scales around it."""


def rescore_with(
    lattice: k2.Fsa,
    word_table: WordTable,
    rescorer: Rescorer,
    lm_scale_list: Scales = None,
    *,
    documents: Sequence[str] | None = None,
    ids: Sequence[str] | None = None,
    target: BatchTarget = None,
    context: Context | None = None,
    weights: AnyWeights = None,
    max_arcs: int = DEFAULT_MAX_ARCS,
) -> dict[str, k2.Fsa]:
    """Apply `rescorer`, and return the best paths for each LM scale.

    Args:
        lattice: An Fsa or FsaVec. An automaton with no path gives an empty one.
        word_table: The symbols of its `aux_labels`.
        rescorer: The knowledge sources.
        lm_scale_list: Each divides the acoustic scores, as in icefall. With only an n-gram and
            semantics, the pipeline runs once at scale 1 for all scales up to 2, once at 10 for
            those up to 20, and so on. A scale's result never depends on the other scales.
        target: As in `constrain`.
        documents, ids, context, weights, max_arcs: As in `add_semantic_scores`.

    Returns:
        A linear FsaVec under the key `lm_scale_X` for each scale, or under `semlat` if there is no
        scale. With a grammar, its `in_grammar` has one bool per lattice.

    Raises:
        SemlatError: If there is a `target` and `rescorer` has no grammar.
        InputError: If an n-gram should replace the LM of a word graph that has no `lm_scores`.
    """
    check_type(rescorer, Rescorer, "rescorer")
    check_type(context, Context | None, "context")
    if isinstance(lm_scale_list, str) or not isinstance(
        lm_scale_list, Sequence | int | float | None
    ):
        raise TypeError(f"lm_scale_list must be numbers, got {type(lm_scale_list).__name__}")
    lm_scale_list = [lm_scale_list] if isinstance(lm_scale_list, int | float) else lm_scale_list
    context = context or Context()
    ids = context.assign_ids(ids, lattice)
    batch = Batch(lattice, word_table, ids=ids, max_arcs=max_arcs)
    _check_lm_is_replaceable(batch, rescorer.lm)
    targets = rescorer.targets
    if target is not None:
        if not rescorer.grammar:
            raise SemlatError(f"target={target!r} needs a rescorer with a grammar")
        pairs = zip(batch.lattices, broadcast_target(target, len(batch.lattices)), strict=True)
        targets = {
            word_lattice.id: lattice_target
            for word_lattice, lattice_target in pairs
            if word_lattice and lattice_target
        }
    documents_by_id = grouping = map_ids_to_documents(batch, documents)
    base_weights = weights if isinstance(weights, Weights) else Weights(get_column_weights(weights))
    base_weights = rescorer.weights.updated(base_weights)
    can_rerank = not rescorer.grammar and all(
        type(source) in _RERANKABLE_SOURCES for source in rescorer.sources
    )
    if can_rerank:  # the histories separate the documents, so one pass can score the batch
        grouping = dict.fromkeys(batch.ids, "")

    def score_batch(lm_scale: float | None, beam: float) -> list[Lattice | None]:
        def bind(source: Any) -> Any:
            is_semantic = isinstance(source, SemanticScorer)
            return context.bind_scorer(source, documents_by_id, lm_scale) if is_semantic else source

        weighted = rescorer.with_settings(
            semantic=bind(rescorer.semantic),
            sources=[*map(bind, rescorer.user_sources)],
            weights=base_weights if lm_scale is None else _apply_lm_scale(base_weights, lm_scale),
            targets=targets,
            beam=beam,
        )
        scored_lattices = list(weighted.score(filter(None, batch.lattices), grouping or None))
        return [word_lattice and scored_lattices.pop(0) for word_lattice in batch.lattices]

    if not lm_scale_list:
        return {"semlat": _build_best_paths(batch, score_batch(None, rescorer.beam), rescorer)}
    scales_by_anchor: dict[float, list[float]] = {}
    for scale in dict.fromkeys(lm_scale_list):
        scales_by_anchor.setdefault(_find_anchor(scale) if can_rerank else scale, []).append(scale)
    paths: dict[float, k2.Fsa] = {}
    for anchor, scales in scales_by_anchor.items():
        if can_rerank:
            lattices = score_batch(anchor, _ANCHOR_BEAM_FACTOR * rescorer.beam)
            paths |= _rerank_at_scales(batch, lattices, anchor, scales)
        else:
            paths[anchor] = _build_best_paths(batch, score_batch(anchor, rescorer.beam), rescorer)
    return {f"lm_scale_{scale}": paths[scale] for scale in lm_scale_list}


def rescore_with_semantics(
    lattice: k2.Fsa,
    word_table: WordTable,
    lm_scale_list: Scales = None,
    *,
    lm: NgramModel | PathLike | None = None,
    **options: Any,
) -> dict[str, k2.Fsa]:
    """Call `rescore_with` for semantic scores, after replacing `lm_scores` by any `lm`."""
    rescorer = Rescorer(lm, semantic=get_default_scorer())
    return rescore_with(lattice, word_table, rescorer, lm_scale_list, **options)


def rescore_with_ngram(
    lattice: k2.Fsa,
    word_table: WordTable,
    lm: NgramModel | PathLike,
    lm_scale_list: Scales = None,
    **options: Any,
) -> dict[str, k2.Fsa]:
    """Call `rescore_with` to replace `lm_scores` by `lm`, with exact back-off and no G."""
    check_type(lm, NgramModel | str | os.PathLike, "lm")
    return rescore_with(lattice, word_table, Rescorer(lm, semantic=False), lm_scale_list, **options)


def rescore_with_grammar(
    lattice: k2.Fsa,
    word_table: WordTable,
    grammar: Grammar | Recogniser | PathLike,
    lm_scale_list: Scales = None,
    *,
    target: BatchTarget = None,
    **options: Any,
) -> dict[str, k2.Fsa]:
    """Call `rescore_with` for the grammar's best sentence, or the best path if it is rejected."""
    rescorer = Rescorer(semantic=False, grammar=get_recogniser(grammar))
    return rescore_with(lattice, word_table, rescorer, lm_scale_list, target=target, **options)


def rescore_with_activity(
    lattice: k2.Fsa,
    word_table: WordTable,
    lm_scale_list: Scales = None,
    *,
    search: Search = "two-way",
    **options: Any,
) -> dict[str, k2.Fsa]:
    """Call `rescore_with` for the semantic activity of whole paths, found by `search`."""
    rescorer = Rescorer(
        semantic=False, sources=[ActivityScorer(get_default_scorer().dictionary, search)]
    )
    return rescore_with(lattice, word_table, rescorer, lm_scale_list, **options)


def _apply_lm_scale(weights: Weights, lm_scale: float) -> Weights:
    """Apply `lm_scale`. Unlike `--lm-weight`, it preserves the weight of the `lm` column."""
    return weights.updated(Weights.of(lm_scale)).updated(
        Weights({LM: weights.lattice.get(LM, 1.0)})
    )


def _find_anchor(lm_scale: float) -> float:
    """Return the power of ten at which the pipeline is run for `lm_scale`."""
    if not 0 < lm_scale < math.inf:
        raise SemlatError(f"each LM scale must be positive and finite, got {lm_scale}")
    anchor = 1.0
    while lm_scale > _MAX_SCALE_OVER_ANCHOR * anchor:
        anchor *= _ANCHOR_SCALE_RATIO
    return anchor


def _check_lm_is_replaceable(batch: Batch, lm: NgramRescorer) -> None:
    """Raise InputError if `lm` would be added to a decoding graph's LM instead of replacing it."""
    is_from_word_graph = not batch.table.has_pieces and batch.arrays.has_tokens
    if lm.model and lm.mode == "replace" and is_from_word_graph and LM not in batch.arrays.parts:
        raise InputError(
            "the lattice has no lm_scores, so the n-gram cannot replace its graph's language "
            "model; before decoding, and after any scaling, set "
            "`decoding_graph.lm_scores = decoding_graph.scores.clone()`"
        )


def _build_best_paths(
    batch: Batch, lattices: Sequence[Lattice | None], rescorer: Rescorer
) -> k2.Fsa:
    results = [
        Result.from_best_path(scored if has_labels_for_words(scored, batch) else original)
        if scored and original
        else None
        for scored, original in zip(lattices, batch.lattices, strict=True)
    ]
    linear_lattices = [
        extract_path(result.lattice, result.path) if result else None for result in results
    ]
    paths = convert_to_fsa(batch, linear_lattices, as_vector=True)
    if rescorer.grammar:
        set_member_values(paths, ACCEPTANCE_FLAGS, [bool(x and x.in_grammar) for x in results])
    return paths


def _rerank_at_scales(
    batch: Batch, lattices: Sequence[Lattice | None], current_scale: float, scales: Sequence[float]
) -> dict[float, k2.Fsa]:
    """Return the best paths at each of `scales`, of lattices weighted for `current_scale`."""
    column = ACOUSTIC if LM in batch.arrays.parts else SCORE
    fsa = convert_to_fsa(batch, lattices, columns=[column], as_vector=True)
    unscaled = fsa.scores.detach() - getattr(fsa, column) / current_scale
    acoustic = current_scale * (fsa.scores - unscaled)  # which keeps its gradient
    delattr(fsa, column)
    paths = {}
    for scale in scales:
        fsa.scores = acoustic / scale + unscaled
        paths[scale] = k2.shortest_path(fsa, use_double_scores=True)
    return paths
