"""What meaning adds to a language model. Every weight is fitted on the development passages."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from egs.common.controls import shuffle_entries
from egs.masc.local.lattices import SimulatedSpeech
from egs.masc.local.measures import ERRORS, WordCounter

from semlat.arrays import Array
from semlat.evaluation.fitting import TuningExample, fit_weights
from semlat.lattice import EPSILON, LM, WORDS, Lattice, best_path, prune
from semlat.lm.ngram import NgramModel
from semlat.pipeline import ArcScorer
from semlat.semantics.activity import ActivityScorer
from semlat.semantics.dictionary import Dictionary
from semlat.semantics.relatedness import RELATEDNESS_WEIGHTS, RelatednessScorer
from semlat.semantics.scorer import SemanticScorer

Model = Callable[[Lattice], Lattice]
"""Adds the `lm` column."""

MEANING = tuple(RELATEDNESS_WEIGHTS)

_ENTRY = ("has entry", "entry length")
_PROSE = ("selection", "usage", "register")
"""These use the dictionary as a sample of English, and so are a control for `affinity`."""
_UNUSED = dict.fromkeys((*MEANING, *_PROSE, *_ENTRY, "cache"), 0.0)
_BEAM = 10.0
_START_WEIGHT = 0.1
_ACTIVITY_WEIGHTS = (0.0, 10.0, 30.0, 100.0, 200.0, 400.0)


def build_unigram_model(lm: NgramModel) -> Model:
    frequencies = lm.compute_unigram_probabilities()

    def apply(lattice: Lattice) -> Lattice:
        scores = np.log([frequencies.get(word, 1.0) for word in lattice.vocabulary])[lattice.label]
        scores[lattice.label == EPSILON] = scores.min()  # skipping a phone must not be free
        return prune(lattice.with_scores({LM: scores}, {LM: 1.0}), _BEAM)

    return apply


def build_trigram_model(lm: NgramModel) -> Model:
    return lambda lattice: lm.apply(lattice, LM, _BEAM)


def evaluate_additions(
    name: str,
    model: Model,
    development: SimulatedSpeech,
    test: SimulatedSpeech,
    dictionary: Dictionary,
) -> dict[str, Array]:
    """Return the test counts of `model` alone, and with each addition and its control."""
    counter = WordCounter(dictionary)
    weights = {WORDS: 2.0}
    for _ in range(2):  # the beam depends on the weights
        modelled = _apply_model(development, model, weights)
        weights = _tune_weights(
            modelled,
            {
                column: modelled.lattices[0].weights[column]
                for column in modelled.lattices[0].scores
            },
        )
    development, test = (_apply_model(speech, model, weights) for speech in (development, test))
    systems = {name: test.count_words(map(best_path, test.lattices), counter)}

    def evaluate_columns(
        label: str, parts: Sequence[SimulatedSpeech], columns: Sequence[str]
    ) -> None:
        tuned = _tune_weights(parts[0], weights | dict.fromkeys(columns, _START_WEIGHT))
        lattices = _set_weights(parts[1], tuned).lattices
        systems[f"{name}, {label}"] = test.count_words(map(best_path, lattices), counter)

    scorers: list[ArcScorer] = [
        SemanticScorer(dictionary, columns=["cache", *_PROSE]),
        RelatednessScorer(dictionary),
    ]
    scorers.append(_EntryLength(dictionary))
    parts = [_apply_scorers(speech, scorers) for speech in (development, test)]
    evaluate_columns("meaning", parts, MEANING)
    evaluate_columns("other sentences only", parts, ("theme", "overlap"))
    evaluate_columns("entry length", parts, _ENTRY)
    evaluate_columns("entry length, meaning", parts, (*_ENTRY, *MEANING))
    evaluate_columns("prose", parts, _PROSE)
    evaluate_columns("prose, meaning", parts, (*_PROSE, *MEANING))
    evaluate_columns("cache", parts, ("cache",))
    evaluate_columns("cache, meaning", parts, ("cache", *MEANING))
    scorers = [RelatednessScorer(shuffle_entries(dictionary))]
    evaluate_columns(
        "shuffled", [_apply_scorers(speech, scorers) for speech in (development, test)], MEANING
    )

    def evaluate_activity(speech: SimulatedSpeech, weight: float) -> Array:
        scorer = ActivityScorer(dictionary, "two-way", weight=weight)
        return speech.count_words(
            (scorer.find_paths(lattice, 1)[0] for lattice in speech.lattices), counter
        )

    best = min(
        _ACTIVITY_WEIGHTS,
        key=lambda weight: evaluate_activity(development, weight)[:, ERRORS].sum(),
    )
    return systems | {f"{name}, activity": evaluate_activity(test, best)}


def list_comparisons(name: str) -> list[tuple[str, str]]:
    alone = ("activity", "shuffled", "other sentences only", "meaning")
    pairs = [(f"{name}, {added}", name) for added in alone]
    pairs.append((f"{name}, meaning", f"{name}, shuffled"))
    for control in (f"{name}, {added}" for added in ("entry length", "cache", "prose")):
        pairs += [(control, name), (f"{control}, meaning", control)]
    return [*pairs, (f"{name}, prose, meaning", name)]


class _EntryLength:
    """Scores a word by the size of its dictionary entry, independently of context."""

    def __init__(self, dictionary: Dictionary) -> None:
        self._size = functools.cache(lambda word: len(dictionary.primitives(word)))

    def score_arcs(self, document: Sequence[Lattice]) -> Iterator[Lattice]:
        for lattice in document:
            size = np.array([*map(self._size, lattice.vocabulary)], float)[lattice.label]
            yield lattice.with_scores(
                dict(zip(_ENTRY, (np.sign(size), np.log1p(size)), strict=True)), {}
            )


def _set_weights(speech: SimulatedSpeech, weights: Mapping[str, float]) -> SimulatedSpeech:
    return replace(speech, lattices=[lattice.with_weights(weights) for lattice in speech.lattices])


def _apply_model(
    speech: SimulatedSpeech, model: Model, weights: Mapping[str, float]
) -> SimulatedSpeech:
    return replace(
        speech, lattices=[model(lattice.with_weights(weights)) for lattice in speech.lattices]
    )


def _tune_weights(speech: SimulatedSpeech, start: Mapping[str, float]) -> dict[str, float]:
    pairs = zip(speech.lattices, speech.references, strict=True)
    return fit_weights([TuningExample(*pair) for pair in pairs], start, anchor=LM)


def _apply_scorers(speech: SimulatedSpeech, scorers: Sequence[ArcScorer]) -> SimulatedSpeech:
    """Score each passage as a document. New columns get weight 0, so scorers are independent."""
    lattices: list[Lattice] = []
    pairs = zip(speech.passage, _set_weights(speech, _UNUSED).lattices, strict=True)
    for _, group in itertools.groupby(pairs, key=lambda pair: pair[0]):
        document = [lattice for _, lattice in group]
        for scorer in scorers:
            document = list(scorer.score_arcs(document))
        lattices += document
    return replace(speech, lattices=lattices)
