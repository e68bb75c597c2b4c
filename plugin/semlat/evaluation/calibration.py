"""Setting a simulator's noise by the word errors that follow from it."""

import itertools
from collections.abc import Sequence

from semlat.errors import SemlatError
from semlat.evaluation.wer import count_errors
from semlat.pipeline import Rescorer
from semlat.simulation.simulator import Simulator

_SAMPLE_WORDS = 2000
_MAX_PHONE_ERROR_RATE = 0.6
_BISECTION_COUNT = 7
_TOLERANCE, _MAX_DEVIATION = 0.005, 0.05


def calibrate_simulator(
    simulator: Simulator, rate: float, sentences: Sequence[Sequence[str]], rescorer: Rescorer
) -> tuple[Simulator, float]:
    """Scale the simulator's noise so that `rescorer` has a word error rate of about `rate`.

    Returns the new simulator, and the rate measured on an even sample of `sentences`.
    """
    if not 0 <= rate < 1:
        raise SemlatError(f"the word error rate must be from 0 to below 1, not {rate}")
    step = max(sum(map(len, sentences)) // _SAMPLE_WORDS, 1)
    sample = list(itertools.islice(enumerate(sentences), 0, None, step))
    low, high, trials = 0.0, _MAX_PHONE_ERROR_RATE, []
    simulator.vocabulary  # noqa: B018  built once, for all the trials to share
    for _ in range(_BISECTION_COUNT):
        trial = simulator.with_error_rate(middle := (low + high) / 2)
        utterances = [trial(words, str(index), index) for index, words in sample]
        hypotheses = {
            utterance.id: rescorer(utterance.lattice).text.split() for utterance in utterances
        }
        measured = (
            count_errors(
                {utterance.id: utterance.words for utterance in utterances}, hypotheses
            ).wer
            / 100
        )
        trials.append((abs(measured - rate), middle, measured))
        if abs(measured - rate) < _TOLERANCE:
            break
        low, high = (middle, high) if measured < rate else (low, middle)
    deviation, phone_error_rate, measured = min(trials)
    if deviation > max(_MAX_DEVIATION, 2 / sum(len(words) for _, words in sample)):
        raise SemlatError(f"the nearest word error rate that this text gives is {measured:.0%}")
    return simulator.with_error_rate(phone_error_rate), measured
