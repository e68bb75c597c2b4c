"""Combining an n-gram model with the scores that a lattice already has."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from semlat.errors import InputError, SemlatError, check_type
from semlat.files import PathLike
from semlat.formats.conventions import is_acoustic_only
from semlat.lattice import LM, SCORE, Lattice, best_path
from semlat.lattice.coverage import VocabularyCoverage
from semlat.lm.ngram import NgramModel, load_lm

Mode = Literal["replace", "add", "interpolate"]

LM_CHANGE = "lm_change"
"""The column for the score change from an added or interpolated model."""

_DEFAULT_CHANGE_WEIGHTS = {"add": 1.0, "interpolate": 0.5}
_WEIGHT_WITH_TOTAL_SCORE = 0.1
"""The LM weight beside a `score` column, which already includes the recogniser's LM."""
_MIN_BUNDLED_COVERAGE = 0.75
_OLD_LM = "old lm"
_NEW_LM = "new lm"


def _resolve_model(model: NgramModel | PathLike | None, parameter: str) -> NgramModel | None:
    check_type(model, NgramModel | str | os.PathLike | None, parameter)
    return load_lm(model) if isinstance(model, str | os.PathLike) else model


class NgramRescorer:
    """Applies `model`, or the bundled trigram to lattices that would otherwise have no LM.

    Args:
        model: The new model, or a path for `load_lm`.
        mode: Whether the new scores "replace" the `lm` column, "add" to it or "interpolate" it.
        old: The model that the lattice was decoded with, or its path. Kaldi's graph cost includes
            pronunciation and transition costs; with `old`, only its LM part is changed.

    Raises:
        SemlatError: If `mode` is unknown or conflicts with `model` or `old`.
    """

    def __init__(
        self,
        model: NgramModel | PathLike | None = None,
        mode: Mode = "replace",
        old: NgramModel | PathLike | None = None,
    ) -> None:
        if mode not in get_args(Mode):
            raise SemlatError(f"the LM mode is one of {', '.join(get_args(Mode))}, not {mode!r}")
        if model is None and (old is not None or mode != "replace"):
            raise SemlatError("--old-lm and --lm-mode need a new model: pass --lm")
        if old is not None and mode == "add":
            raise SemlatError("adding a model takes nothing out, so --old-lm has no use")
        self.model = _resolve_model(model, "model")
        self.mode = mode
        self.old = _resolve_model(old, "old")
        name = self.model.name if self.model else ""
        self._coverage = VocabularyCoverage(f"the language model {name}", "is it the right one?")

    @cached_property
    def active_model(self) -> NgramModel:
        return self.model or load_lm()

    def has_only_bundled_lm(self, lattice: Lattice) -> bool:
        """Whether PocketSphinx's trigram, from whatever file, will be the lattice's whole LM."""
        if self.model is None:
            return is_acoustic_only(lattice)
        is_replaced = LM in lattice.scores and self.mode == "replace"
        return self.model.is_bundled and (is_replaced or is_acoustic_only(lattice))

    def expand(self, lattice: Lattice, beam: float) -> Lattice:
        """Apply the model, pruning to `beam`. An N-best list is never pruned."""
        if self.model is None and not is_acoustic_only(lattice):
            return lattice
        model = self.active_model
        self._check_coverage(model, lattice)
        if lattice.is_list:
            beam = math.inf
        if SCORE in lattice.scores and LM not in lattice.scores:
            if self.mode == "interpolate" or self.old is not None:
                raise InputError("this input has one score, with no LM part to take out of it")
            lattice = lattice.with_scores({}, {LM: _WEIGHT_WITH_TOTAL_SCORE})
        if LM not in lattice.scores or (self.mode == "replace" and self.old is None):
            return model.apply(lattice, LM, beam)

        if self.mode == "replace":
            change_weight = lattice.weights[LM]
        else:
            change_weight = lattice.weights.get(LM_CHANGE, _DEFAULT_CHANGE_WEIGHTS[self.mode])
        weights = lattice.weights
        lattice = lattice.with_weights(
            {_OLD_LM: -change_weight, _NEW_LM: change_weight, LM_CHANGE: 0.0}
        )
        if self.old is not None:
            lattice = self.old.apply(lattice, _OLD_LM)  # no beam: partial scores must not prune
        elif self.mode == "interpolate":
            lattice = lattice.with_scores({_OLD_LM: lattice.scores[LM]}, {})
        lattice = model.apply(lattice, _NEW_LM, beam)
        scores = dict(lattice.scores)
        change = scores.pop(_NEW_LM) - scores.pop(_OLD_LM, np.zeros(1))
        if self.mode == "replace":
            return replace(lattice, scores={**scores, LM: scores[LM] + change}, weights=weights)
        return replace(
            lattice,
            scores={**scores, LM_CHANGE: change},
            weights={**weights, LM_CHANGE: change_weight},
        )

    def finish(self) -> None:
        """Log a warning if the model knew few of the words since the last call."""
        self._coverage.warn_if_low()

    def _check_coverage(self, model: NgramModel, lattice: Lattice) -> None:
        words: Sequence[str] = lattice.vocabulary[1:]
        if lattice.has_open_vocabulary:  # no model knows the misspellings on its other paths
            words = lattice.words(best_path(lattice))
        oov_words = model.find_oov_words(words)
        word_count = len(words)
        known_count = word_count - len(oov_words)
        if self.model is not None:
            self._coverage.add_counts(known_count, word_count)
        is_covered = (
            known_count >= _MIN_BUNDLED_COVERAGE * word_count
            if self.model is None
            else known_count > 0
        )
        if oov_words and not is_covered and is_acoustic_only(lattice):
            name = model.name if self.model else "the bundled English trigram"
            raise InputError(
                f"the lattice has no LM scores, and {len(oov_words)} of its {word_count} words "
                f"({', '.join(oov_words[:3])}) are not in {name}; "
                "pass the model that it was decoded with as --lm FILE"
            )
