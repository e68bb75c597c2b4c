"""The forward-backward (Baum-Welch) algorithm for a regular layer over frames.

It computes the same counts as inside-outside on the chart parser's forest, without that forest.
"""

import math
from typing import NamedTuple

import numpy as np

from semlat.arrays import Floats, Ints, compute_row_splits, make_readonly_array
from semlat.grammar.regular import RegularLayer
from semlat.jit import inner_kernel, kernel

_MIN_POSTERIOR = 1e-12
_MIN_LOG_POSTERIOR = math.log(_MIN_POSTERIOR)


class Occupancy(NamedTuple):
    inside: float
    """The log probability of the frames; minus infinity if the layer has no path of that length."""
    rule_counts: Floats
    terminals: Floats
    """Posteriors, of shape (frames, terminals)."""


class Trellis:
    def __init__(self, layer: RegularLayer, final_symbol: int) -> None:
        """Derivations run from symbol 0 to `final_symbol`. No rule of `layer` may be FINISHED."""
        self._order = np.argsort(layer.lhs, kind="stable")
        self._final_symbol = final_symbol
        self._rules = _Rules(
            make_readonly_array(
                compute_row_splits(np.bincount(layer.lhs, minlength=len(layer.owner))), np.uint32
            ),
            make_readonly_array(layer.terminal[self._order], np.uint32),
            make_readonly_array(layer.following[self._order], np.uint32),
            make_readonly_array(layer.weight[self._order], np.float64),
        )

    def __call__(self, scores: Floats) -> Occupancy:
        """Compute posteriors from log probabilities `scores`, of shape (frames, terminals)."""
        scores = make_readonly_array(scores, np.float64)
        forward = _run_forward(self._rules, scores)
        counts = np.empty(len(self._order))
        counts[self._order], terminals = _run_backward(
            self._rules, scores, forward, self._final_symbol
        )
        return Occupancy(float(forward[-1, self._final_symbol]), counts, terminals)


class _Rules(NamedTuple):
    first: Ints
    terminal: Ints
    next_symbol: Ints
    weight: Floats


@inner_kernel
def _add_logs(left: float, right: float) -> float:
    larger = max(left, right)
    difference = -abs(left - right)
    return larger + math.log1p(math.exp(difference)) if difference > _MIN_LOG_POSTERIOR else larger


@kernel
def _run_forward(rules: _Rules, scores: Floats) -> Floats:
    forward = np.full((len(scores) + 1, len(rules.first) - 1), -np.inf)
    forward[0, 0] = 0.0
    for frame in range(len(scores)):
        current = forward[frame]
        successor = forward[frame + 1]
        frame_scores = scores[frame]
        for symbol in range(len(rules.first) - 1):
            if current[symbol] > -np.inf:
                for rule in range(rules.first[symbol], rules.first[symbol + 1]):
                    score = (
                        current[symbol] + rules.weight[rule] + frame_scores[rules.terminal[rule]]
                    )
                    if score > -np.inf:
                        successor[rules.next_symbol[rule]] = _add_logs(
                            successor[rules.next_symbol[rule]], score
                        )
    return forward


@kernel
def _run_backward(
    rules: _Rules, scores: Floats, forward: Floats, final_symbol: int
) -> tuple[Floats, Floats]:
    """Propagate posteriors backwards; return the rule counts and the terminal posteriors."""
    counts = np.zeros(len(rules.weight))
    terminals = np.zeros(scores.shape)
    posteriors = np.zeros((2, len(rules.first) - 1))
    posteriors[len(scores) % 2, final_symbol] = forward[-1, final_symbol] > -np.inf
    for frame in range(len(scores) - 1, -1, -1):
        current = posteriors[frame % 2]
        successor = posteriors[1 - frame % 2]
        current[:] = 0.0
        for symbol in range(len(rules.first) - 1):
            for rule in range(rules.first[symbol], rules.first[symbol + 1]):
                next_symbol = rules.next_symbol[rule]
                terminal = rules.terminal[rule]
                if successor[next_symbol] > _MIN_POSTERIOR:
                    score = forward[frame, symbol] + rules.weight[rule] + scores[frame, terminal]
                    posterior = successor[next_symbol] * math.exp(
                        score - forward[frame + 1, next_symbol]
                    )
                    current[symbol] += posterior
                    counts[rule] += posterior
                    terminals[frame, terminal] += posterior
    return counts, terminals
