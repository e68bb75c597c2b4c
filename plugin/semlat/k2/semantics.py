"""Dictionary meaning as a score on each arc of a k2 lattice."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import k2
import numpy as np
import torch

from semlat.arrays import Ints, convert_like, sum_by_index
from semlat.defaults import DEFAULT_MAX_ARCS
from semlat.errors import InputError, check_type
from semlat.formats.k2_arrays import SCORE_ATTRIBUTES
from semlat.k2.attributes import (
    PRUNING_BEAMS,
    get_joined_words,
    replace_score_part,
    scale_score_parts,
    set_member_values,
)
from semlat.k2.context import Context, get_default_scorer, map_ids_to_documents
from semlat.k2.from_fsa import AnyWeights, Batch, WordTable, extract_arcs, get_column_weights
from semlat.k2.to_fsa import convert_to_fsa
from semlat.lattice import ACOUSTIC, EPSILON, SCORE, SEMANTIC, WORDS, Lattice
from semlat.lattice.core import NO_ORIGIN
from semlat.lattice.ranks import RANK, RESIDUAL
from semlat.semantics.scorer import DEFAULT_SEMANTIC_WEIGHTS, SemanticScorer

_KNOWN_COLUMNS = {
    ACOUSTIC,
    RANK,
    RESIDUAL,
    SCORE,
    WORDS,
    *SCORE_ATTRIBUTES,
    *DEFAULT_SEMANTIC_WEIGHTS,
}


def add_semantic_scores(
    lattice: k2.Fsa,
    word_table: WordTable,
    *,
    documents: Sequence[Hashable] | None = None,
    ids: Sequence[str] | None = None,
    context: Context | None = None,
    scorer: SemanticScorer | None = None,
    weights: AnyWeights = None,
    max_arcs: int = DEFAULT_MAX_ARCS,
) -> k2.Fsa:
    """Score each arc's word by its dictionary meaning, in the context of its document.

    Args:
        lattice: An Fsa or FsaVec. An automaton with no path stays without one.
        word_table: The symbols of its `aux_labels`.
        documents: One name per lattice. Lattices with the same name share context.
        ids: One utterance id per lattice, which orders a document. By default the batch order.
        context: Holds the utterances of earlier batches.
        scorer: By default the bundled dictionary's.
        weights: The weight of each column. Gradients reach those that are tensors.
        max_arcs: A larger lattice is pruned to this size.

    Returns:
        A new lattice with `semantic_scores`, which are included in `scores` and `lm_scores`.
        A word lattice keeps its arcs. In a token lattice, an arc is copied for each word that may
        contain it.

    Raises:
        InputError: If `documents` or `ids` has the wrong length, or `weights` an unknown column.
    """
    check_type(context, Context | None, "context")
    check_type(scorer, SemanticScorer | None, "scorer")
    context = context or Context()
    scorer = scorer or get_default_scorer()
    batch = Batch(lattice, word_table, ids=context.assign_ids(ids, lattice), max_arcs=max_arcs)
    user_weights = get_column_weights(weights)
    if unknown := user_weights.keys() - _KNOWN_COLUMNS:
        raise InputError(
            f"weights has the unknown column {min(unknown)!r}; "
            f"expected one of {sorted(_KNOWN_COLUMNS)}"
        )
    result, arc_maps = _build_word_aligned_fsa(batch)
    _apply_weights(result, arc_maps, user_weights)
    posterior = _compute_posteriors(result) if arc_maps else result.scores.new_zeros(0).double()

    column_weights = {
        name: user_weights.get(name, DEFAULT_SEMANTIC_WEIGHTS[name]) for name in scorer.columns
    }
    column_weights = {
        name: weight
        for name, weight in column_weights.items()
        if isinstance(weight, torch.Tensor) or weight
    }
    scorer = context.bind_scorer(scorer, map_ids_to_documents(batch, documents))

    def gather_arcs(lattices: Sequence[Lattice]) -> Ints:
        return np.concatenate([arc_maps[word_lattice] for word_lattice in lattices])

    def gather_posteriors(lattices: Sequence[Lattice]) -> torch.Tensor:
        return posterior[torch.from_numpy(gather_arcs(lattices).astype(np.int64))]

    scored_arcs = [np.zeros(0, int)]
    scores = [posterior.new_zeros(0)]
    lattices = list(arc_maps) if column_weights else []
    for utterances, columns in scorer.score_words(lattices, column_weights, gather_posteriors):
        scored_arcs.append(gather_arcs(utterances.lattices)[utterances.arcs])
        scores.append(sum(column_weights[name] * column for name, column in columns.items()))
    summed = sum_by_index(np.concatenate(scored_arcs), torch.cat(scores), result.num_arcs)
    replace_score_part(result, SEMANTIC, summed.float())
    return result


def _compute_posteriors(lattice: k2.Fsa) -> torch.Tensor:
    """Compute arc posteriors on a copy, since k2's backward pass reads scores that will change."""
    vector = lattice.clone() if len(lattice.shape) == 3 else k2.create_fsa_vec([lattice])
    return vector.get_arc_post(use_double_scores=True, log_semiring=True).exp()


def _build_word_aligned_fsa(batch: Batch) -> tuple[k2.Fsa, dict[Lattice, Ints]]:
    """Return a copy in which no arc starts two words, and each word lattice's arc map into it."""
    nonempty = [word_lattice for word_lattice in batch.lattices if word_lattice]
    lattice = batch.fsa
    is_sorted = lattice.properties & k2.fsa_properties.TOPSORTED_AND_ACYCLIC
    if (
        is_sorted
        and (not batch.table.has_pieces or get_joined_words(lattice))
        and all(word_lattice.pruned_to is None for word_lattice in nonempty)
    ):
        result = lattice.clone()
        set_member_values(result, PRUNING_BEAMS, [None] * len(batch.lattices))
        return result, {word_lattice: _map_to_input_arcs(word_lattice) for word_lattice in nonempty}
    result = convert_to_fsa(batch, batch.lattices)
    starts = zip(batch.lattices, extract_arcs(result)[1].tolist(), strict=False)
    return result, {
        word_lattice: start + np.arange(word_lattice.num_arcs)
        for word_lattice, start in starts
        if word_lattice
    }


def _map_to_input_arcs(lattice: Lattice) -> Ints:
    """Map arcs to input arcs. All links of the chain for a multi-word arc map to that arc."""
    origin = np.array(lattice.origin)
    while len(links := np.flatnonzero(origin == NO_ORIGIN)):
        entering = np.zeros(lattice.num_states, int)
        entering[lattice.target] = np.arange(lattice.num_arcs)
        origin[links] = origin[entering[lattice.source[links]]]
    return origin


def _apply_weights(
    fsa: k2.Fsa, arc_maps: Mapping[Lattice, Ints], weights: Mapping[str, Any]
) -> None:
    """Apply `weights` to the score columns of `fsa`, and remove its earlier semantic scores."""
    if not weights.keys() - DEFAULT_SEMANTIC_WEIGHTS.keys() and not hasattr(fsa, "semantic_scores"):
        return
    scale_score_parts(fsa, {**weights, SEMANTIC: 0.0})
    scores = fsa.scores
    word_arcs = np.concatenate(
        [[], *(arc_maps[lattice][lattice.label != EPSILON] for lattice in arc_maps)]
    )
    word_counts = convert_like(
        np.bincount(word_arcs.astype(int), minlength=fsa.num_arcs), scores.double()
    )
    fsa.scores = (scores + weights.get(WORDS, 0.0) * word_counts).float()
