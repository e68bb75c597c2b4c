"""Finding the weights that give scored lattices the fewest word errors.

The error count is a step function of the weights, and its lowest step overfits the development
set. So the search descends a smooth surrogate, the expected errors of paths drawn
from each lattice (Shannon, "Optimizing expected word error rate via sampling for speech
recognition", 2017), by natural gradient, which is indifferent to each column's scale.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from semlat.arrays import Floats, Ints
from semlat.evaluation.normalisation import (
    DEFAULT_NORMALISER,
    Spelling,
    is_word_level,
    tokenise_transcript,
)
from semlat.jit import kernel
from semlat.lattice import ACOUSTIC, SCORE, WORDS, Lattice, best_path, posteriors
from semlat.lattice.oracle import NO_WORD, assign_word_ids
from semlat.lattice.symbols import is_silence

_GRID_FACTORS = (1.0, 0.8, 1.25, 0.6, 1.6, 0.4, 2.5, 0.2, 0.1, 0.06)
_GRID_SHIFTS = (0.0, -0.5, 0.5, -1.0, 1.0, -2.0, 2.0)
_ERRORS_PER_WEIGHT = 100
_STEP_COUNT = 24
_PATHS_PER_STEP = 6_000
_MIN_PATHS_PER_UTTERANCE = 8
_SHARPNESS = 1.5
"""Scores are multiplied by this before paths are drawn."""
_MAX_STEP = 1.0
"""How far a step may move the score of a typical path against its competitors, in nats."""
_LEARNING_RATE = 3.0


class TuningExample:
    """A development lattice with its reference."""

    def __init__(
        self, lattice: Lattice, reference: Sequence[str], spelling: Spelling = DEFAULT_NORMALISER
    ) -> None:
        self.lattice = lattice
        self._spelling = spelling
        self._errors_by_labels: dict[bytes, int] = {}
        if is_word_level(spelling):
            self.word, self.reference = assign_word_ids(lattice, reference, spelling)
            return
        # Paths are normalised whole, so arcs keep their labels.
        is_word = np.array([bool(word) and not is_silence(word) for word in lattice.vocabulary])
        self.word = np.where(is_word[lattice.label], lattice.label, NO_WORD).astype(np.int64)
        tokens = tokenise_transcript(reference, spelling)
        self._token_ids = {token: id for id, token in enumerate(tokens)}
        self.reference = np.array([self._token_ids[token] for token in tokens], np.int64)

    def count_best_path_errors(self, weights: Mapping[str, float]) -> int:
        """The word errors of the best path under these weights."""
        words = self.word[best_path(self.lattice.with_weights(weights))]
        words = words[words != NO_WORD]
        return int(self._count_errors(words, np.array([0, len(words)]))[0])

    def sample_paths(
        self, weights: Mapping[str, float], count: int, random: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """The column sums, in the order of `weights`, and the errors of `count` random paths."""
        lattice = self.lattice
        sharpened = {name: _SHARPNESS * w for name, w in {**lattice.weights, **weights}.items()}
        posterior = posteriors(lattice.with_weights(sharpened))
        missing = np.zeros(lattice.num_arcs)
        columns = np.stack([lattice.scores.get(name, missing) for name in weights])
        graph = (lattice.first_arc, lattice.target, self.word, posterior, columns)
        sums, words, offsets = _sample_paths(*graph, count, random)
        return sums, self._count_errors(words, offsets)

    def _count_errors(self, words: Ints, offsets: Ints) -> Floats:
        """Return the errors of each path, whose words are `words[offsets[i] : offsets[i + 1]]`."""
        if is_word_level(self._spelling):
            return _compute_edit_distances(words, offsets, self.reference)
        paths = np.split(words, offsets[1:-1])
        return np.array([self._count_normalised_errors(labels) for labels in paths], float)

    def _count_normalised_errors(self, labels: Ints) -> int:
        key = labels.tobytes()
        if key not in self._errors_by_labels:
            words = [self.lattice.vocabulary[label] for label in labels.tolist()]
            tokens = tokenise_transcript(words, self._spelling)
            ids = np.array([self._token_ids.get(token, -1) for token in tokens], np.int64)
            self._errors_by_labels[key] = _compute_edit_distance(ids, self.reference)
        return self._errors_by_labels[key]


def fit_weights(
    examples: Sequence[TuningExample],
    start: Mapping[str, float],
    anchor: str,
    fixed: Collection[str] = (),
    seed: int = 0,
) -> dict[str, float]:
    """The weights named in `start`, tuned. They never make more errors than `start` does.

    Only the ratios of weights matter, so `anchor` keeps its value. So do those in `fixed`.
    """

    def count_errors_under(weights: Mapping[str, float]) -> Ints:
        return np.array([example.count_best_path_errors(weights) for example in examples])

    start = min(
        _iterate_grid(start, {anchor, *fixed}),
        key=lambda weights: count_errors_under(weights).sum(),
    )
    names = list(start)
    weights = np.array([start[name] for name in names], float)
    is_free = np.array([name != anchor and name not in fixed for name in names])
    random = np.random.default_rng(seed)
    count = max(_MIN_PATHS_PER_UTTERANCE, _PATHS_PER_STEP // len(examples))
    history = []
    for _ in range(_STEP_COUNT):
        current = dict(zip(names, weights.tolist(), strict=True))
        samples = [example.sample_paths(current, count, random) for example in examples]
        sums = np.concatenate([sums - sums.mean(axis=0) for sums, _ in samples])
        errors = np.concatenate([errors - errors.mean() for _, errors in samples])
        weights = weights + _compute_step(sums, errors, weights, is_free, len(examples))
        history.append(weights)
    averaged = np.where(is_free, np.mean(history[_STEP_COUNT // 3 :], axis=0), weights)
    tuned = dict(zip(names, averaged.tolist(), strict=True))
    return (
        tuned
        if _is_significant_gain(
            count_errors_under(start), count_errors_under(tuned), int(is_free.sum())
        )
        else start
    )


def _is_significant_gain(before: Ints, after: Ints, free_weight_count: int) -> bool:
    """On a small set each free weight can win errors by chance, to lose them on new data."""
    saved = before - after
    expected_random_gain = np.sqrt((saved**2).sum() * free_weight_count / 2)
    is_small = before.sum() < _ERRORS_PER_WEIGHT * free_weight_count
    return bool(saved.sum() > (min(expected_random_gain, before.sum() / 4) if is_small else 0))


def _iterate_grid(start: Mapping[str, float], fixed: Collection[str]) -> Iterator[dict[str, float]]:
    """The usual sweep of LM weight and word penalty, nearest first.

    It finds the right region when a file's own scales are far off, where there is no gradient.
    """
    scaled = [name for name in (ACOUSTIC, SCORE) if name in start and name not in fixed]
    shifted = [name for name in (WORDS,) if name in start and name not in fixed]
    for factor in _GRID_FACTORS if scaled else (1.0,):
        for shift in _GRID_SHIFTS if shifted else (0.0,):
            changes = {name: start[name] * factor for name in scaled}
            yield {**start, **changes, **{name: start[name] + shift for name in shifted}}


def _compute_step(
    sums: Floats, errors: Floats, weights: Floats, is_free: Ints, utterances: int
) -> Floats:
    """The natural gradient: the regression of the paths' errors on their free columns.

    The current score is a regressor too. It takes up the gain from mere sharpening, which
    would lower the expected errors without changing any best path.
    """
    regressors = np.column_stack((sums[:, is_free], sums @ weights))
    deviation = regressors.std(axis=0)
    scale = np.where(deviation > 1e-9, deviation, np.inf)
    standard = regressors / scale
    ridge = len(errors) * (1e-3 + 0.1 / utterances) * np.eye(len(scale))
    slopes = np.linalg.solve(standard.T @ standard + ridge, standard.T @ errors) / scale
    step = np.zeros(len(weights))
    step[is_free] = -_LEARNING_RATE * slopes[:-1]
    return step / max(1.0, float((sums @ step).std()) / _MAX_STEP)


@kernel
def _compute_edit_distance(words: Ints, reference: Ints) -> int:
    row = np.arange(len(reference) + 1)
    for word in words:
        diagonal = row[0]
        row[0] += 1
        for column in range(1, len(row)):
            paired = diagonal + int(word != reference[column - 1])
            diagonal = row[column]
            row[column] = min(paired, row[column] + 1, row[column - 1] + 1)
    return int(row[-1])


@kernel
def _compute_edit_distances(words: Ints, offsets: Ints, reference: Ints) -> Floats:
    distances = np.empty(len(offsets) - 1)
    for path in range(len(distances)):
        distances[path] = _compute_edit_distance(
            words[offsets[path] : offsets[path + 1]], reference
        )
    return distances


@kernel
def _sample_paths(
    first_arc: Ints,
    target: Ints,
    word: Ints,
    posterior: Floats,
    columns: Floats,
    count: int,
    random: np.random.Generator,
) -> tuple[Floats, Ints, Ints]:
    """Return each path's column sums, all paths' words, and each path's offset among them."""
    end = len(first_arc) - 2
    sums = np.zeros((count, len(columns)))
    offsets = np.zeros(count + 1, np.int64)
    words = np.empty(end, np.int64)
    length = 0
    for path in range(count):
        if length + end > len(words):
            words = np.concatenate((words, np.empty_like(words)))
        state = 0
        while state < end:
            arc, last = first_arc[state], first_arc[state + 1] - 1
            remaining = random.random() * posterior[arc : last + 1].sum() - posterior[arc]
            while remaining > 0 and arc < last:
                arc += 1
                remaining -= posterior[arc]
            for column in range(len(columns)):
                sums[path, column] += columns[column, arc]
            if word[arc] != NO_WORD:
                words[length] = word[arc]
                length += 1
            state = target[arc]
        offsets[path + 1] = length
    return sums, words[:length], offsets
