"""A lattice's best path, which hotwords are compared with."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from semlat.arrays import Ints
from semlat.biasing.arcs import Bypass, add_bypasses
from semlat.biasing.replacements import Replacement
from semlat.lattice import Lattice, best_path
from semlat.lattice.core import Emissions
from semlat.lattice.symbols import is_silence


class FirstPass:
    """The best path of `lattice`.

    Attributes:
        words: The path's words, less silences.
        word_arcs: Their arcs.
        word_times: Their start and end seconds, with shape (word count, 2), or None.
    """

    def __init__(self, lattice: Lattice) -> None:
        self.lattice = lattice
        self.path = best_path(lattice)
        labels = [lattice.vocabulary[label] for label in lattice.label[self.path].tolist()]
        self._positions = [
            index for index, word in enumerate(labels) if word and not is_silence(word)
        ]
        self.words = [labels[position] for position in self._positions]
        self.word_arcs = arcs = self.path[self._positions]
        self.word_times = None
        if lattice.times is not None:
            starts, ends = lattice.times[lattice.source[arcs]], lattice.times[lattice.target[arcs]]
            if lattice.frame_arcs:
                ends = np.append(starts, lattice.times[-1])[1:]
            self.word_times = np.column_stack((starts, ends))

    @property
    def has_alternatives(self) -> bool:
        return len(self.path) < self.lattice.num_arcs

    def locate_frames(self, emissions: Emissions) -> Ints:
        """Return `word_times` as frames of `emissions`. Raises ValueError if there are none."""
        if self.word_times is None:
            raise ValueError(
                f"lattice {self.lattice.id} needs word times to be used with emissions"
            )
        frames = (self.word_times - emissions.start_time) / emissions.frame_shift
        return np.asarray(np.rint(frames).astype(np.int64))

    def add_times(self, replacement: Replacement) -> Replacement:
        if self.word_times is None:
            return replacement
        times = self.word_times[replacement.word_range].round(4)
        return replace(replacement, start=float(times[0, 0]), end=float(times[-1, 1]))

    def add_arcs(self, replacements: Sequence[Replacement]) -> Lattice:
        """Return the lattice with each replacement as an alternative to its old words."""
        bypasses = []
        for replacement in replacements:
            first = self._positions[replacement.word_range[0]]
            last = self._positions[replacement.word_range[-1]]
            arcs = self.path[first : last + 1]
            bypasses.append(Bypass(arcs, replacement.new_words, replacement.score))
        return add_bypasses(self.lattice, bypasses)
