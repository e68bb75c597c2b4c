"""The attributes that semlat adds to an Fsa. All are per arc, so k2's operations propagate them."""

import itertools
import random
from collections.abc import Mapping, Sequence
from typing import Any

import k2
import torch

from semlat.formats.k2_arrays import (
    DECODER_LM_SCORES,
    FINAL_LABEL,
    SCORE_ATTRIBUTES,
    split_score_parts,
)
from semlat.lattice import ACOUSTIC, LM, SCORE

ACCEPTANCE_FLAGS = "acceptance_flags"
PRUNING_BEAMS = "pruning_beams"
WORD_KEYS = "word_keys"
"""In a token lattice that was joined into words, the key of the word that each arc starts, or 0."""

_MAX_INTERNED_WORDS = 1_000_000


def get_score_parts(fsa: k2.Fsa) -> dict[str, torch.Tensor]:
    """Return the disjoint non-acoustic parts of `fsa.scores`, by column."""
    return split_score_parts(dict(fsa.named_tensor_attr(include_scores=False)))


def set_score_parts(fsa: k2.Fsa, parts: Mapping[str, torch.Tensor]) -> None:
    """Store `parts`, with their sum as `lm_scores`, since icefall takes the rest as acoustic."""
    for name in (*SCORE_ATTRIBUTES.values(), DECODER_LM_SCORES):
        if hasattr(fsa, name):
            delattr(fsa, name)
    for column, part in parts.items():
        setattr(fsa, SCORE_ATTRIBUTES[column], part)
    if parts.keys() - {LM}:
        fsa.lm_scores = sum(parts.values())
        if LM in parts:
            setattr(fsa, DECODER_LM_SCORES, parts[LM])


def replace_score_part(fsa: k2.Fsa, column: str, values: torch.Tensor) -> None:
    """Replace the part `column` of `fsa.scores` by `values`, in place."""
    parts = get_score_parts(fsa)
    fsa.scores = fsa.scores - parts.get(column, 0.0) + values
    set_score_parts(fsa, parts | {column: values})


def scale_score_parts(fsa: k2.Fsa, weights: Mapping[str, Any]) -> None:
    """Multiply each part of `fsa.scores` by its column's weight, in place."""
    parts = get_score_parts(fsa)
    acoustic = fsa.scores - sum(parts.values())
    parts = {column: weights.get(column, 1.0) * part for column, part in parts.items()}
    fsa.scores = weights.get(ACOUSTIC if LM in parts else SCORE, 1.0) * acoustic + sum(
        parts.values()
    )
    set_score_parts(fsa, parts)


def count_members(fsa: k2.Fsa) -> int:
    return int(fsa.shape[0]) if len(fsa.shape) == 3 else 1


def get_arc_members(fsa: k2.Fsa) -> torch.Tensor:
    """Return the index of each arc's automaton, as int64."""
    if len(fsa.shape) == 2:
        return torch.zeros(fsa.num_arcs, dtype=torch.int64, device=fsa.device)
    return fsa.arcs.row_ids(1)[fsa.arcs.row_ids(2).long()].long()


def set_member_values(fsa: k2.Fsa, name: str, values: Sequence[float | None]) -> None:
    """Store one value per automaton on its final arcs, of which every path has one. None is 0."""
    by_member = torch.tensor([float(value or 0) for value in values], device=fsa.device)
    setattr(fsa, name, by_member[get_arc_members(fsa)] * (fsa.labels == FINAL_LABEL))


def _get_member_values(fsa: k2.Fsa, name: str) -> list[float]:
    values = getattr(fsa, name)
    arcs = values.nonzero().flatten()
    by_member = values.new_zeros(count_members(fsa))
    by_member[get_arc_members(fsa)[arcs]] = values[arcs]
    return list(by_member.tolist())


# k2 copies a list attribute unchanged when a batch is indexed, so these lists are computed. For an
# Fsa without the tensor, the AttributeError makes Python fall back to k2's own attribute lookup.
k2.Fsa.in_grammar = property(lambda fsa: [*map(bool, _get_member_values(fsa, ACCEPTANCE_FLAGS))])
k2.Fsa.pruned_to = property(
    lambda fsa: [beam or None for beam in _get_member_values(fsa, PRUNING_BEAMS)]
)


class _WordInterner:
    """Assigns int32 keys to words. Keys of another process, and evicted keys, are unknown."""

    def __init__(self) -> None:
        self._counter = itertools.count(random.SystemRandom().randrange(1, 1 << 30))
        self._keys = {"": 0}
        self._words = {0: ""}

    def encode_words(self, words: Sequence[str]) -> list[int]:
        if len(self._keys) > _MAX_INTERNED_WORDS:
            self._keys = {"": 0}
            self._words = {0: ""}
        keys = self._keys
        for word in words:
            if word not in keys:
                key = keys[word] = next(self._counter) % (1 << 31)
                self._words[key] = word
        return [keys[word] for word in words]

    def decode_keys(self, keys: Sequence[int]) -> list[str] | None:
        words = self._words
        return [words[key] for key in keys] if all(key in words for key in keys) else None


word_interner = _WordInterner()


def get_joined_words(fsa: k2.Fsa) -> tuple[torch.Tensor, list[str]] | None:
    """Return each arc's index in a list of words that starts with epsilon, and that list.

    Returns None unless an earlier operation in this process joined the tokens of `fsa`.
    """
    keys = getattr(fsa, WORD_KEYS, None)
    if not isinstance(keys, torch.Tensor):
        return None
    indices, used_keys = index_labels(keys)
    words = word_interner.decode_keys(used_keys)
    return None if words is None else (indices, words)


def index_labels(labels: torch.Tensor) -> tuple[torch.Tensor, list[int]]:
    """Return each label's index among the distinct labels, and those. Index 0 is for 0 and -1."""
    is_symbol = labels > 0
    used_labels, inverse = labels[is_symbol].unique(return_inverse=True)
    indices = torch.zeros(len(labels), dtype=torch.int64, device=labels.device)
    indices[is_symbol] = inverse + 1
    return indices, [0, *used_labels.tolist()]
