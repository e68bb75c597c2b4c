"""Selecting, copying and concatenating arcs with torch, on the device of an FsaVec."""

import math
from collections.abc import Sequence

import k2
import torch

from semlat.formats.k2_arrays import FINAL_LABEL, FRAMES
from semlat.k2.attributes import PRUNING_BEAMS, get_arc_members, set_member_values
from semlat.lattice.core import NO_ORIGIN
from semlat.lattice.limits import retry_with_smaller_beam

_BEAM_TOLERANCE = 1e-4


def get_arc_splits(fsa: k2.Fsa) -> torch.Tensor:
    """Return the row splits of the arcs by automaton."""
    return fsa.arcs.row_splits(2)[fsa.arcs.row_splits(1).long()]


def index_attribute(
    value: torch.Tensor | k2.RaggedTensor, origin: torch.Tensor
) -> torch.Tensor | k2.RaggedTensor:
    """Return the rows `origin` of `value`. That of NO_ORIGIN is zero or empty."""
    if isinstance(value, k2.RaggedTensor):
        return value.index(origin.int(), axis=0, need_value_indexes=False)[0]
    return torch.cat((value, value.new_zeros((1, *value.shape[1:]))))[origin.long()]


def copy_attributes(source: k2.Fsa, result: k2.Fsa, origin: torch.Tensor) -> None:
    """Give each arc of `result` the attributes, except scores, of the arc `origin` of `source`."""
    for name, value in source.named_tensor_attr(include_scores=False):
        setattr(result, name, index_attribute(value, origin))
    for name, value in source.named_non_tensor_attr():
        if name != "labels_version":  # k2 1.23 stores this internal counter as an attribute
            setattr(result, name, value)


def relabel_arcs(fsa: k2.Fsa, labels: torch.Tensor) -> k2.Fsa:
    """Return a copy with no attributes or gradient, and `labels` on all but its final arcs."""
    arcs = fsa.arcs.clone()
    arcs.values()[:, 2] = labels.masked_fill(fsa.labels == FINAL_LABEL, FINAL_LABEL)
    return k2.Fsa(arcs)


def copy_arcs(source: k2.Fsa, topology: k2.Fsa, origin: torch.Tensor) -> k2.Fsa:
    """Return `topology` with the labels, scores and attributes of the arcs `origin` of `source`."""
    result = relabel_arcs(topology, index_attribute(source.labels, origin).clamp(min=0))
    copy_attributes(source, result, origin)
    result.scores = index_attribute(source.scores, origin)
    if (origin == NO_ORIGIN).any():
        setattr(result, FRAMES, index_attribute(_get_frames(source), origin))
    return result


def compute_losses(fsa: k2.Fsa) -> torch.Tensor:
    """Return the nats by which the best path through each arc is below its automaton's best.

    The loss of an arc on no complete path is infinite. `fsa` must be top-sorted.
    """
    if not fsa.num_arcs:
        return fsa.scores.detach().double()
    losses = -fsa.get_arc_post(use_double_scores=True, log_semiring=False).detach()
    return losses.nan_to_num(nan=math.inf, posinf=math.inf)


def compute_beam_mask(losses: torch.Tensor, beam: float | torch.Tensor) -> torch.Tensor:
    """Return which arcs lie on a complete path within `beam`, which may be infinite."""
    return (losses <= beam + _BEAM_TOLERANCE) & (losses < math.inf)


def select_arcs(fsa: k2.Fsa, mask: torch.Tensor) -> k2.Fsa:
    """Return the arcs in `mask`, which are whole paths, with their states and attributes.

    With `compute_losses` this also replaces `k2.connect`, which is ten times slower on a CPU.
    """
    arcs = mask.nonzero().flatten()
    rows = fsa.arcs.values()[arcs]
    source = fsa.arcs.row_ids(2)[arcs].long()
    first_state = source - rows[:, 0]
    target = first_state + rows[:, 1]
    is_used = mask.new_zeros(len(fsa.arcs.row_ids(1)) + 1)
    is_used[source + 1] = True
    is_used[target + 1] = True
    new_state = is_used.cumsum(0)
    rows[:, 0] = new_state[source] - new_state[first_state]
    rows[:, 1] = new_state[target] - new_state[first_state]
    header = (
        arcs.new_tensor([fsa.shape[0], 0]),
        new_state[fsa.arcs.row_splits(1).long()],
        torch.searchsorted(arcs, get_arc_splits(fsa).long()),
    )
    result = k2.Fsa(torch.cat((torch.cat(header).int(), rows.flatten())))
    copy_attributes(fsa, result, arcs)
    if fsa.scores.requires_grad:
        result.scores = fsa.scores[arcs]
    return result


def prune_to_arc_limit(fsa: k2.Fsa, max_arcs: int) -> k2.Fsa:
    """Return a copy in which each automaton has at most `max_arcs` arcs, with `pruned_to`."""
    beams = list(getattr(fsa, "pruned_to", [None] * fsa.shape[0]))
    splits = get_arc_splits(fsa).tolist()
    oversized = [x for x in range(len(beams)) if splits[x + 1] - splits[x] > max_arcs]
    if not oversized:
        result = fsa.clone()
    else:
        losses = compute_losses(fsa.detach())
        mask = compute_beam_mask(losses, math.inf)
        for index in oversized:
            span = slice(splits[index], splits[index + 1])

            def try_beam(beam: float, span: slice = span) -> torch.Tensor | None:
                member_mask = compute_beam_mask(losses[span], beam)
                return member_mask if member_mask.sum() <= max_arcs else None

            mask[span], beam = retry_with_smaller_beam(try_beam, math.inf, str(index))
            beams[index] = min(filter(None, (beam, beams[index])), default=None)
        result = select_arcs(fsa, mask)
    set_member_values(result, PRUNING_BEAMS, beams)
    return result


def select_members(fsa: k2.Fsa, indices: Sequence[int]) -> k2.Fsa:
    """Return the automata `indices`; `fsa` itself if that is all of them in order."""
    if list(indices) == list(range(fsa.shape[0])):
        return fsa
    # `k2.index_fsa` supports only some attribute types, so it is given just the arc numbers.
    numbered = k2.Fsa(fsa.arcs, properties=fsa.properties)
    numbered.origin = torch.arange(fsa.num_arcs, dtype=torch.int32, device=fsa.device)
    result = k2.index_fsa(numbered, torch.tensor(indices, dtype=torch.int32, device=fsa.device))
    origin = result.origin
    del result.origin
    copy_attributes(fsa, result, origin)
    result.scores = fsa.scores[origin.long()]
    return result


def merge_members(vectors: Sequence[k2.Fsa], choices: Sequence[tuple[int, int]]) -> k2.Fsa:
    """Return an FsaVec of the automata `choices`, each an index in `vectors` and one within it.

    Only attributes that all of `vectors` have are kept. The vectors may be modified.
    """
    if any(hasattr(fsa, FRAMES) for fsa in vectors):
        for fsa in vectors:
            setattr(fsa, FRAMES, _get_frames(fsa))
    if any(isinstance(fsa.aux_labels, k2.RaggedTensor) for fsa in vectors):
        for fsa in vectors:
            fsa.aux_labels = get_ragged_outputs(fsa)
    first_members = [sum(fsa.shape[0] for fsa in vectors[:x]) for x in range(len(vectors))]
    indices = [first_members[vector] + member for vector, member in choices]
    return select_members(k2.cat(list(vectors)), indices)


def get_ragged_outputs(fsa: k2.Fsa) -> k2.RaggedTensor:
    """Return `aux_labels` as a ragged tensor without epsilons and final labels."""
    outputs = fsa.aux_labels
    if isinstance(outputs, torch.Tensor):
        splits = torch.arange(len(outputs) + 1, dtype=torch.int32, device=outputs.device)
        shape = k2.ragged.create_ragged_shape2(splits, None, len(outputs))
        outputs = k2.RaggedTensor(shape, outputs.contiguous())
    return outputs.remove_values_leq(0)


def sum_by_member(fsa: k2.Fsa, values: torch.Tensor) -> torch.Tensor:
    return values.new_zeros(fsa.shape[0]).index_add_(0, get_arc_members(fsa), values)


def _get_frames(fsa: k2.Fsa) -> torch.Tensor:
    return getattr(fsa, FRAMES) if hasattr(fsa, FRAMES) else (fsa.labels != FINAL_LABEL).int()
