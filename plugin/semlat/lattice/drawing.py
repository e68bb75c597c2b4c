"""Drawing a lattice: one path as a line of words, and its best alternatives as branches.

A recogniser's lattice repeats each word for many times and histories, so its own arcs cannot be
read. This draws its best transcripts instead, with the words that they share merged.
"""

import itertools
import math
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass

from semlat.lattice.core import Lattice
from semlat.lattice.figures import (
    EPSILON_SYMBOL,
    SMALL_FONT_SIZE,
    Element,
    Figure,
    Style,
    measure_text_width,
)
from semlat.lattice.transcripts import find_best_transcripts, find_differences, find_transcript_path

_MAX_TRANSCRIPTS = 40
_MAX_BRANCHES = 24
_MAX_BRANCHES_PER_WORD = 4
_MAX_LINE_WIDTH = 760
"""Lines wrap at this many pixels, at a state that no branch spans."""
_MARGIN = 12
_PADDING = 18
_CORNER_RADIUS = 8
_BRANCH_SPACING = 25
_LINE_SPACING = 42
_TEXT_OFFSET = 6

Words = tuple[str, ...]
_Substitution = tuple[int, int, Words]


@dataclass(frozen=True)
class _Branch:
    """An alternative to the words of the main path from `begin` up to `end`."""

    begin: int
    end: int
    label: str
    loss: str
    style: Style

    @property
    def width(self) -> int:
        return measure_text_width(self.label) + measure_text_width(self.loss, SMALL_FONT_SIZE)


def draw_lattice(
    lattice: Lattice,
    main_words: Sequence[str] | None = None,
    competitor_words: Sequence[str] | None = None,
) -> Element:
    """Draw `main_words` (by default the best path), and highlight `competitor_words`.

    Each branch shows the score gap between its best transcript and the lattice's best.
    """
    totals = lattice.totals
    paths = find_best_transcripts(lattice, _MAX_TRANSCRIPTS)
    scores = {words: float(totals[path].sum()) for words, path in paths.items()}
    best_words = next(iter(scores))
    main_path = (best_words if main_words is None else tuple(main_words)) or (EPSILON_SYMBOL,)
    losses: dict[_Substitution, float] = {}
    for words, score in scores.items():
        for substitution in _find_substitutions(main_path, words):
            losses.setdefault(substitution, scores[best_words] - score)
    highlighted = (
        []
        if competitor_words is None
        else list(_find_substitutions(main_path, tuple(competitor_words)))
    )
    for begin, end, words in set(highlighted) - losses.keys():
        path = find_transcript_path(lattice, main_path[:begin] + words + main_path[end:])
        if path is not None:
            losses[begin, end, words] = scores[best_words] - float(totals[path].sum())

    branches: list[_Branch] = []
    branch_counts = [0] * len(main_path)
    for substitution in dict.fromkeys([*highlighted, *losses]):
        begin, end, words = substitution
        is_within_limits = (
            max(branch_counts[begin:end]) < _MAX_BRANCHES_PER_WORD and len(branches) < _MAX_BRANCHES
        )
        if substitution in highlighted or (
            is_within_limits and not _is_composite(*substitution, losses)
        ):
            branch_counts[begin:end] = [count + 1 for count in branch_counts[begin:end]]
            loss = f" \u2212{abs(losses[substitution]):.1f}" if substitution in losses else ""
            style: Style = "beaten" if substitution in highlighted else "faint"
            branches.append(_Branch(begin, end, " ".join(words) or EPSILON_SYMBOL, loss, style))
    branches.sort(key=lambda branch: branch.end - branch.begin)
    return _draw_paths(main_path, branches, f"The lattice of {lattice.id}")


def _find_substitutions(main_path: Words, words: Words) -> Iterator[_Substitution]:
    """Yield the differing spans. An insertion includes a neighbour, so that no span is empty."""
    for main_span, other_span in find_differences(
        main_path, words or ((EPSILON_SYMBOL,) if main_path == (EPSILON_SYMBOL,) else ())
    ):
        if main_span.start < main_span.stop:
            yield main_span.start, main_span.stop, words[other_span]
        elif main_span.stop < len(main_path):
            yield (
                main_span.start,
                main_span.stop + 1,
                (*words[other_span], main_path[main_span.stop]),
            )
        else:
            yield main_span.start - 1, main_span.stop, (main_path[-1], *words[other_span])


def _is_composite(
    begin: int, end: int, words: Words, substitutions: Container[_Substitution]
) -> bool:
    return any(
        (begin, middle, words[:split_index]) in substitutions
        and (middle, end, words[split_index:]) in substitutions
        for middle in range(begin + 1, end)
        for split_index in range(len(words) + 1)
    )


def _draw_paths(main_path: Words, branches: list[_Branch], description: str) -> Element:
    """Draw `branches`, which are sorted by length so that outer ones pass below inner ones."""
    states = _compute_state_positions(main_path, branches)
    contested_indices = {
        index
        for branch in branches
        if branch.style == "beaten"
        for index in range(branch.begin, branch.end)
    }
    figure = Figure()
    y = _MARGIN + _BRANCH_SPACING - _TEXT_OFFSET
    width = 0
    for first, last in _wrap_lines(states, branches):
        x = {state: states[state] - states[first] + _MARGIN for state in range(first, last + 1)}
        for index in range(first, last):
            style: Style = "chosen" if index in contested_indices else "plain"
            figure.add_line(style, f"M{x[index]} {y}H{x[index + 1]}", thickness=2)
            figure.add_text(
                style, (x[index] + x[index + 1]) // 2, y - _TEXT_OFFSET, main_path[index]
            )
        for position in x.values():
            figure.add_dot("plain", position, y)
        depths = dict.fromkeys(range(first, last), 0)
        for branch in (branch for branch in branches if first <= branch.begin < last):
            span = range(branch.begin, branch.end)
            depth = max(depths[index] for index in span) + _BRANCH_SPACING
            depths |= dict.fromkeys(span, depth)
            _draw_branch(figure, branch, x[branch.begin], x[branch.end], y, y + depth)
        y += max(depths.values()) + _LINE_SPACING
        width = max(width, x[last] + _MARGIN)
    return figure.build_element(width, y - _LINE_SPACING + _MARGIN, description)


def _compute_state_positions(main_path: Words, branches: list[_Branch]) -> list[int]:
    """Return each state's x coordinate on one unwrapped line that fits every label."""
    widths = [measure_text_width(word) + _PADDING for word in main_path]
    for branch in branches:
        span = range(branch.begin, branch.end)
        missing_width = max(branch.width + _PADDING - sum(widths[index] for index in span), 0)
        for index in span:
            widths[index] += math.ceil(missing_width / len(span))
    return [0, *itertools.accumulate(widths)]


def _wrap_lines(states: list[int], branches: list[_Branch]) -> Iterator[tuple[int, int]]:
    """Yield the first and last state of each line."""
    inner_states = {state for branch in branches for state in range(branch.begin + 1, branch.end)}
    first = 0
    balanced_width = states[-1] / math.ceil(states[-1] / _MAX_LINE_WIDTH)
    break_states = (state for state in range(len(states)) if state not in inner_states)
    for state, next_state in itertools.pairwise(break_states):
        is_full = (
            states[next_state] - states[first] > _MAX_LINE_WIDTH
            or states[state] - states[first] > balanced_width
        )
        if state > first and is_full:
            yield first, state
            first = state
    yield first, len(states) - 1


def _draw_branch(figure: Figure, branch: _Branch, left: int, right: int, top: int, y: int) -> None:
    down = f"q0 {_CORNER_RADIUS} {_CORNER_RADIUS} {_CORNER_RADIUS}"
    up = f"q{_CORNER_RADIUS} 0 {_CORNER_RADIUS} -{_CORNER_RADIUS}"
    path = f"M{left} {top}V{y - _CORNER_RADIUS}{down}H{right - _CORNER_RADIUS}{up}V{top}"
    figure.add_line(branch.style, path, thickness=2 if branch.style == "beaten" else 1)
    start = (left + right - branch.width) // 2
    label_width = measure_text_width(branch.label)
    figure.add_text(branch.style, start + label_width // 2, y - _TEXT_OFFSET, branch.label)
    if branch.loss:
        middle = (
            start + (label_width + branch.width + measure_text_width(" ", SMALL_FONT_SIZE)) // 2
        )
        figure.add_text(
            branch.style, middle, y - _TEXT_OFFSET, branch.loss.strip(), SMALL_FONT_SIZE
        )
