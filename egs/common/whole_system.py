"""An n-gram, meaning, a grammar and targets, added in turn, with their weights tuned together."""

import logging
from collections.abc import Mapping

from egs.common.comparison import TRANSCRIPTION_THRESHOLDS, Dataset, format_gain_table

from semlat.errors import InputError
from semlat.evaluation.fitting import TuningExample, fit_weights
from semlat.evaluation.tuning import tune
from semlat.evaluation.wer import ErrorCounts
from semlat.grammar.grammar import Grammar
from semlat.lattice import ACOUSTIC, GRAMMAR, LM, Lattice, Result
from semlat.lm.ngram import NgramModel
from semlat.pipeline import Rescorer, Weights
from semlat.recognition.lattice import Recogniser
from semlat.search.targets import Targets

_SENTENCE_COUNT = 30
_LATTICE_BEAM = 10.0
_GRAMMAR_BEAM = 14.0
_NGRAM_FRACTIONS = (0.0, 0.25, 0.5, 0.75)

logger = logging.getLogger(__name__)


def evaluate_whole_system(
    lm: NgramModel,
    grammar: Grammar,
    targets: Targets,
    development: Dataset,
    test: Dataset,
    initial_weights: Weights,
) -> dict[str, ErrorCounts]:
    """Tune each system on `development`, and return its errors on `test`."""
    errors = {}
    for name, semantic in (("n-gram", False), ("+ semantics", True)):
        rescorer = Rescorer(lm, semantic=semantic, weights=initial_weights)
        data = development.lattices, development.references, development.documents
        tuning = tune(rescorer, *data, spelling=development.spelling)
        rescorer.weights = initial_weights = tuning.weights
        errors[name] = test.evaluate(rescorer)
        logger.info("%s: %.2f%% on the development set", name, tuning.after.wer)

    rescorer.beam = _LATTICE_BEAM
    tuning_lattices = list(rescorer.score(development.lattices, development.documents))
    test_lattices = list(rescorer.score(test.lattices, test.documents))
    recognisers = [
        Recogniser(grammar, search="delve", threshold=threshold)
        for threshold in TRANSCRIPTION_THRESHOLDS
    ]
    for name, system_targets in (("+ grammar", {}), ("+ target", targets)):
        fits = {
            recogniser: _fit_grammar_weights(
                tuning_lattices, development, recogniser, system_targets
            )
            for recogniser in recognisers
        }
        recogniser = min(fits, key=lambda candidate: fits[candidate][1])
        weights, error_count = fits[recogniser]
        threshold = recogniser.options.threshold
        logger.info("%s: %d development errors at threshold %s", name, error_count, threshold)
        results = (
            Result.from_best_path(
                _find_sentences(lattice, recogniser, system_targets).with_weights(weights)
            )
            for lattice in test_lattices
        )
        errors[name] = test.score_hypotheses({result.id: result.text.split() for result in results})
    return errors


def format_whole_system_table(errors: Mapping[str, ErrorCounts]) -> str:
    """Compare each system with the first, and then with the preceding one."""
    names = list(errors)
    steps = list(zip(names[2:], names[1:], strict=False))
    return format_gain_table(errors, [*((name, names[0]) for name in names), *steps])


def _fit_grammar_weights(
    lattices: list[Lattice], development: Dataset, recogniser: Recogniser, targets: Targets
) -> tuple[dict[str, float], int]:
    """Fit all weights on the grammar's sentences, and return them with their error count."""
    examples = [
        TuningExample(
            _find_sentences(lattice, recogniser, targets),
            development.references[lattice.id],
            development.spelling,
        )
        for lattice in lattices
    ]

    def count_errors(weights: Mapping[str, float]) -> int:
        return sum(example.count_best_path_errors(weights) for example in examples)

    initial = {column: lattices[0].weights.get(column, 0.0) for column in lattices[0].scores}
    candidates = (
        {**initial, LM: initial[LM] * fraction, GRAMMAR: initial[LM] * (1 - fraction)}
        for fraction in _NGRAM_FRACTIONS
    )
    weights = fit_weights(examples, min(candidates, key=count_errors), ACOUSTIC)
    return weights, count_errors(weights)


def _find_sentences(lattice: Lattice, recogniser: Recogniser, targets: Targets) -> Lattice:
    """Return the grammar's best sentences, or `lattice` if there is none or it is rejected."""
    recogniser = recogniser.with_target(targets.get(lattice.id))
    weighted = lattice.with_weights({LM: lattice.weights[LM] / 2})
    if recogniser.options.min_confidence > 0 and recogniser.constrain(weighted).is_rejected:
        return lattice
    try:
        return recogniser.find_sentences(weighted, _SENTENCE_COUNT, _GRAMMAR_BEAM)
    except InputError:
        return lattice
