"""The likelihood floor of a grammar whose back-off rules give every word string a parse."""

from __future__ import annotations

import math
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from semlat.lattice.symbols import normalize_word

BACKOFF_PREFIX = "@@"
"""Starts the name of a hidden category whose rules ignore the preceding word."""

DEFAULT_LOG_RATIO = -2.0
"""Tuned on the Snips development set; see egs/snips/RESULTS.md."""


@dataclass(frozen=True)
class Floor:
    """A sentence must score at least `log_ratio` nats above its words' unigram probability.

    A word that `probabilities` lacks has `default_probability`.
    """

    log_ratio: float
    default_probability: float
    probabilities: Mapping[str, float]

    @classmethod
    def estimate(cls, words: Iterable[str], vocabulary_size: int) -> Floor:
        """Give each word the larger of its frequency in `words` and the uniform probability.

        That covers random strings drawn from either distribution.
        """
        counts = Counter(map(normalize_word, words))
        total = counts.total()
        probabilities = {
            word: float(f"{count / total:.3g}")
            for word, count in counts.most_common()
            if count * vocabulary_size > total
        }
        return cls(DEFAULT_LOG_RATIO, float(f"{1 / vocabulary_size:.3g}"), probabilities)

    @classmethod
    def parse(cls, arguments: Sequence[str]) -> Floor:
        """Read the arguments of `%floor`. Raises ValueError if they are malformed."""
        log_ratio, default_probability = map(float, arguments[:2])
        pairs = zip(map(normalize_word, arguments[2::2]), map(float, arguments[3::2]), strict=True)
        probabilities = dict(pairs)
        are_valid = all(
            0 < probability <= 1 for probability in (default_probability, *probabilities.values())
        )
        if math.isnan(log_ratio) or not are_valid:
            raise ValueError("log_ratio must be a number, and each probability in (0, 1]")
        return cls(log_ratio, default_probability, probabilities)

    def format_arguments(self) -> str:
        pairs = (
            f"{shlex.quote(word)} {probability!r}"
            for word, probability in self.probabilities.items()
        )
        return " ".join([repr(self.log_ratio), repr(self.default_probability), *pairs])

    def compute_min_score(self, words: Iterable[str]) -> float:
        """Return the lowest natural-log score at which a parse of `words` is accepted."""
        probabilities = (
            self.probabilities.get(normalize_word(word), self.default_probability) for word in words
        )
        return self.log_ratio + sum(map(math.log, probabilities))
