"""One utterance's beam: token selection under a scorer, pruning, and hypothesis recombination."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from semlat.arrays import Floats
from semlat.errors import SemlatError
from semlat.frontends.sequence import Hypothesis, Scorers, SearchOptions
from semlat.stepwise.protocol import TokenScorer

_MAX_HYPOTHESES = 20
_UNBIASED_BEAM = 2.0
"""The best path by model score is retained unless a later one is this many nats better."""


class Step(NamedTuple):
    logprob: float
    alignment: Any
    """What the model needs to compute the token's times."""


@dataclass(slots=True)
class Path:
    """A partial hypothesis."""

    token_ids: tuple[int, ...]
    steps: tuple[Step, ...]
    model_score: float
    scorer_score: float
    state: Hashable
    """The scorer's state before the last token if `is_state_stale`, or else after it."""
    is_state_stale: bool = False
    merges: tuple[tuple["Path", "Path"], ...] = ()
    """Each path that was recombined into an ancestor of this one, and that ancestor."""

    @property
    def total(self) -> float:
        return self.model_score + self.scorer_score

    def add_token(self, token_id: int, step: Step, model_score: float, bonus: float) -> "Path":
        """Return the extended path. The scorer is advanced only if it survives pruning."""
        return Path(
            (*self.token_ids, token_id),
            (*self.steps, step),
            self.model_score + model_score,
            self.scorer_score + bonus,
            self.state,
            True,
            self.merges,
        )

    def add_score(self, model_score: float) -> "Path":
        score = self.model_score + model_score
        fields = (self.scorer_score, self.state, self.is_state_stale, self.merges)
        return Path(self.token_ids, self.steps, score, *fields)


class Beam:
    """The decisions that the searches of all sequence models share.

    Besides the best paths by total, it retains the best by model score. So bonuses for partial
    matches cannot displace the model's own hypothesis, and the lattice has it too.
    """

    def __init__(self, scorer: TokenScorer[Any] | None, options: SearchOptions) -> None:
        self.scorer = scorer
        self.options = options
        self.start = Path((), (), 0.0, 0.0, scorer.get_start_state() if scorer else None)
        self.finished: list[Path] = []
        self._retains_unbiased = scorer is not None and options.beam_size > 1

    def score_next_tokens(self, paths: Sequence[Path], token_count: int) -> Floats:
        """Return the scorer's scores, by path and token."""
        if self.scorer is None:
            return np.zeros((len(paths), token_count), np.float32)
        scores = np.stack([self.scorer.score_next_tokens(path.state) for path in paths])
        if scores.shape[1] != token_count:
            raise SemlatError(
                f"the scorer has {scores.shape[1]} tokens and the model has {token_count}; "
                "build the scorer with the model's `speller`"
            )
        return scores

    def score_end(self, path: Path) -> float:
        return self.scorer.score_end(self._get_state(path)) if self.scorer else 0.0

    def select_tokens(
        self, paths: Sequence[Path], logprobs: Floats, bonuses: Floats
    ) -> Iterator[tuple[int, int, float, float]]:
        """Yield the path index, token id, log probability and bonus of the best extensions."""
        scores = logprobs + bonuses
        totals = np.array([path.total for path in paths])
        floor = float((scores.max(axis=1) + totals).max()) - self.options.beam
        unbiased_index = max(range(len(paths)), key=lambda index: paths[index].model_score)
        for index, row in enumerate(scores):
            token_ids = np.flatnonzero(row > floor - totals[index] - 1e-3)
            if len(token_ids) > (size := self.options.beam_size):
                token_ids = token_ids[np.argpartition(row[token_ids], -size)[-size:]]
            selected = token_ids.tolist()
            if self._retains_unbiased and index == unbiased_index:
                token_id = int(logprobs[index].argmax())
                if token_id not in selected and row[token_id] > -math.inf:
                    selected.append(token_id)
            for x in selected:
                yield index, x, float(logprobs[index, x]), float(bonuses[index, x])

    def prune(self, paths: Iterable[Path], later_paths: Sequence[Path] = ()) -> list[Path]:
        """Return the best of `paths`, which are at one position, best first.

        `later_paths` have consumed more of the utterance, and bound the scores too.
        """
        ranked = sorted(paths, key=_get_total, reverse=True)
        if not ranked:
            return []
        floor = max(map(_get_total, (ranked[0], *later_paths))) - self.options.beam
        unbiased = max(ranked, key=_get_model_score) if self._retains_unbiased else None
        later_score = max(map(_get_model_score, later_paths), default=-math.inf)
        if unbiased and unbiased.model_score < later_score - _UNBIASED_BEAM:
            unbiased = None
        survivors: dict[Hashable, Path] = {}
        for path in ranked:
            is_full = len(survivors) >= self.options.beam_size
            if (is_full or path.total < floor) and path is not unbiased:
                continue
            key = (path.token_ids[-self.options.merge_context :], self._get_state(path))
            winner = survivors.setdefault(key, path)
            if winner is not path:
                survivors[key] = replace(winner, merges=(*winner.merges, (path, winner)))
        return list(survivors.values())

    def list_hypotheses(self, build: Callable[[Path], Hypothesis]) -> list[Hypothesis]:
        """Apply `build` to the finished paths, and to those recombined into the best of them."""
        if not self.finished:
            return []
        best = max(self.finished, key=_get_total)
        paths = [*self.finished, *(_replace_prefix(best, *merge) for merge in best.merges)]
        distinct: dict[tuple[int, ...], Path] = {}
        for path in sorted(paths, key=_get_total, reverse=True):
            distinct.setdefault(path.token_ids, path)
        return [
            build(path)
            for rank, path in enumerate(distinct.values())
            if path.model_score > best.model_score
            or (rank < _MAX_HYPOTHESES and path.total >= best.total - self.options.beam)
        ]

    def _get_state(self, path: Path) -> Hashable:
        if path.is_state_stale and self.scorer:
            path.state = self.scorer.advance_state(path.state, path.token_ids[-1])
        path.is_state_stale = False
        return path.state


def create_beams(scorers: Scorers | None, count: int, options: SearchOptions) -> list[Beam]:
    """Return a beam for each of `count` utterances."""
    if scorers is not None and len(scorers) != count:
        raise ValueError(
            f"scorers needs one entry for each of {count} utterances, got {len(scorers)}"
        )
    return [Beam(scorer, options) for scorer in scorers or [None] * count]


def _get_total(path: Path) -> float:
    return path.model_score + path.scorer_score


def _get_model_score(path: Path) -> float:
    return path.model_score


def _replace_prefix(path: Path, new_prefix: Path, old_prefix: Path) -> Path:
    length = len(old_prefix.token_ids)
    return Path(
        new_prefix.token_ids + path.token_ids[length:],
        new_prefix.steps + path.steps[length:],
        path.model_score + new_prefix.model_score - old_prefix.model_score,
        path.scorer_score + new_prefix.scorer_score - old_prefix.scorer_score,
        path.state,
    )
