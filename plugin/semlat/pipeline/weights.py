"""Weights that a user chose or tuned, and the file that holds them."""

from __future__ import annotations

import json
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, field

from semlat.defaults import DEFAULT_ENCODING
from semlat.errors import InputError, SemlatError, check_version
from semlat.files import PathLike, open_output, open_text, read_all
from semlat.formats.json_text import parse_json
from semlat.lattice import ACOUSTIC, LM, SCORE, WORDS
from semlat.lattice.build import MAX_WEIGHT
from semlat.lattice.ranks import RANK, RESIDUAL

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Weights:
    """Weights by column name. A column with none keeps the default of its file or source.

    A weight for `score` or `acoustic` makes that of an N-best list's `rank` and `residual` 0,
    unless they are given too.
    """

    lattice: Mapping[str, float] = field(default_factory=dict)
    paths: Mapping[str, float] = field(default_factory=dict)
    """These take over once path scorers have run. The N best are chosen under the others."""

    def __post_init__(self) -> None:
        for name, weight in (*self.lattice.items(), *self.paths.items()):
            if isinstance(weight, bool) or not isinstance(weight, int | float):
                raise InputError(f"the weight of {name} is {reprlib.repr(weight)}, not a number")
            if not abs(weight) <= MAX_WEIGHT:
                raise InputError(f"the weight of {name} is {weight}, not a number up to 1e9")
        if self.lattice.keys() & {ACOUSTIC, SCORE}:  # the scale of the scores is then known
            object.__setattr__(self, "lattice", {RANK: 0.0, RESIDUAL: 0.0, **self.lattice})

    @classmethod
    def of(
        cls, lm_weight: float | None = None, word_penalty: float | None = None, **columns: float
    ) -> Weights:
        """Build weights from Kaldi's LMWT, a cost per word, and weights by column name.

        `lm_weight` sets `acoustic`, `score` and `lm`, except for those given in `columns`.

        Raises:
            SemlatError: If `lm_weight` is not positive, or `words` contradicts `word_penalty`.
        """
        if lm_weight is not None:
            if not lm_weight > 0:
                raise SemlatError(
                    f"the LM weight divides the acoustic score, so cannot be {lm_weight}"
                )
            columns = {ACOUSTIC: 1 / lm_weight, SCORE: 1 / lm_weight, LM: 1.0} | columns
        if word_penalty is not None:
            if columns.get(WORDS, -word_penalty) != -word_penalty:
                raise SemlatError(
                    f"word_penalty={word_penalty} and words={columns[WORDS]} set the same weight"
                )
            columns[WORDS] = -word_penalty
        return cls(columns)

    def updated(self, other: Weights) -> Weights:
        """These weights, with those that `other` has in their place."""
        paths = {**self.paths, **other.lattice} if self.paths else {}
        return Weights({**self.lattice, **other.lattice}, {**paths, **other.paths})

    def save(self, path: PathLike) -> None:
        stored = {"version": FORMAT_VERSION, "lattice": self.lattice, "paths": self.paths}
        with open_output(path) as stream:
            stream.write(f"{json.dumps(stored, indent=2, default=dict)}\n".encode())

    @classmethod
    def load(cls, path: PathLike, encoding: str = DEFAULT_ENCODING) -> Weights:
        with open_text(path, encoding) as stream:
            stored = parse_json(read_all(stream))
            if not isinstance(stored, dict):
                stored = {}
            check_version(stored.pop("version", FORMAT_VERSION), FORMAT_VERSION, "this file")
            lattice, paths = stored.pop("lattice", None), stored.pop("paths", {})
            if not isinstance(lattice, dict) or not isinstance(paths, dict):
                raise InputError('expected {"version": 1, "lattice": {"column": weight, ...}}')
            if stored:
                raise InputError(f'{min(stored)!r} belongs inside "lattice" or "paths"')
            return cls(lattice, paths)
