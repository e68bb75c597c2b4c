"""Word errors, intents and slots, from simulated phoneme strings."""

import itertools
import json
import logging
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np
from egs.snips.local.corpus import Setting
from egs.snips.local.models import (
    ListUse,
    build_bigram_grammar,
    estimate_word_ngrams,
    learn_grammar,
    reweight_grammar,
)

from semlat.evaluation.markdown import format_markdown_table
from semlat.evaluation.wer import ErrorCounts, count_errors, paired_gain
from semlat.grammar.grammar import Grammar
from semlat.grammar.model import Definition
from semlat.learning.grammar.examples import Unit
from semlat.learning.grammar.learner import INTENT
from semlat.recognition.phonemes import PhonemeRecogniser
from semlat.simulation.simulator import Simulator

_DISCOUNTS = (0.3, 0.45, 0.6, 0.75, 0.9)
_SCALES = (1.0, 0.85, 1.15, 0.7, 0.55)
_WORD_PENALTIES = (0.0, -0.7, 0.7, 1.4)
_RESAMPLES = 2000

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SimulatedSpeech:
    """Sentences, and the simulated phone string of each."""

    examples: Sequence[Unit]
    observed_phones: list[list[str]]
    simulator: Simulator

    @classmethod
    def simulate(cls, examples: Sequence[Unit], simulator: Simulator) -> "SimulatedSpeech":
        observed_phones = [
            simulator(example.words, index=index).heard for index, example in enumerate(examples)
        ]
        return cls(examples, observed_phones, simulator)

    def build_recogniser(self, definition: Definition, rejects: bool = False) -> PhonemeRecogniser:
        return PhonemeRecogniser(
            Grammar(definition),
            self.simulator.channel,
            self.simulator.pronunciations,
            tolerance=None if rejects else math.inf,
            search="delve",
        )

    def evaluate(self, recogniser: PhonemeRecogniser) -> ErrorCounts:
        recogniser.channel = self.simulator.channel
        hypotheses = (recogniser.find_sentence(phones) for phones in self.observed_phones)
        return self.score_hypotheses(
            [hypothesis.parsed_as if hypothesis else [] for hypothesis in hypotheses]
        )

    def score_hypotheses(self, hypotheses: Sequence[Sequence[str]]) -> ErrorCounts:
        references = {str(index): example.words for index, example in enumerate(self.examples)}
        return count_errors(references, dict(zip(references, hypotheses, strict=True)))


class System(NamedTuple):
    build: Callable[..., Definition]
    """From a setting and the options."""
    options: tuple[Any, ...] = ()
    scale: float = 1.0
    word_penalty: float = 0.0

    def build_definition(self, setting: Setting) -> Definition:
        return reweight_grammar(self.build(setting, *self.options), self.scale, self.word_penalty)


def tune_systems(
    setting: Setting, development: SimulatedSpeech, cache_path: Path
) -> dict[str, System]:
    """Tune each system's options, scale and word penalty in turn, caching WERs in `cache_path`."""

    def build_bigram(setting: Setting, lists: ListUse, discount: float) -> Definition:
        return build_bigram_grammar(estimate_word_ngrams(setting, 2, lists, discount))

    rates: dict[str, float] = json.loads(cache_path.read_text()) if cache_path.exists() else {}

    def measure_wer(system: System) -> float:
        if (key := f"{system.build.__name__} {system[1:]}") not in rates:
            rates[key] = development.evaluate(
                development.build_recogniser(system.build_definition(setting))
            ).wer
            cache_path.write_text(json.dumps(rates, indent=1))
        return rates[key]

    no_lists, *uses = get_args(ListUse)
    candidates = {
        "bigram": [System(build_bigram, (no_lists, discount)) for discount in _DISCOUNTS],
        "bigram with lists": [
            System(build_bigram, options) for options in itertools.product(uses, _DISCOUNTS)
        ],
        "grammar": [System(learn_grammar)],
    }
    systems = {}
    for name, options in candidates.items():
        best = min(options, key=measure_wer)
        best = min((best._replace(scale=scale) for scale in _SCALES), key=measure_wer)
        best = min(
            (best._replace(word_penalty=penalty) for penalty in _WORD_PENALTIES), key=measure_wer
        )
        systems[name] = best
        logger.info("%s: %s, with %.2f%% on the development set", name, best[1:], measure_wer(best))
    return systems


def format_error_table(
    setting: Setting, systems: Mapping[str, System], tests: Mapping[str, SimulatedSpeech]
) -> str:
    """A row for each test, with the gains of the system "grammar" over each bigram."""
    counts: dict[str, dict[str, ErrorCounts]] = {name: {} for name in tests}
    for system_name, system in systems.items():
        recogniser = next(iter(tests.values())).build_recogniser(system.build_definition(setting))
        for name, speech in tests.items():
            counts[name][system_name] = speech.evaluate(recogniser)
            logger.info("%s, %s: %s", system_name, name, counts[name][system_name])
    baselines = [name for name in systems if name.startswith("bigram")]
    rows = (
        [
            name,
            *(f"{errors.wer:.2f}" for errors in row_counts.values()),
            *(paired_gain(row_counts[baseline], row_counts["grammar"]) for baseline in baselines),
        ]
        for name, row_counts in counts.items()
    )
    return format_markdown_table(
        ["Phones misheard", *systems, *(f"Gain over {baseline}" for baseline in baselines)], rows
    )


def format_target_table(definition: Definition, speech: SimulatedSpeech) -> str:
    """The target is the sentence's intent, or else the next in the alphabet."""
    intents = sorted({example.tag for example in speech.examples})
    next_intent = dict(zip(intents, intents[1:] + intents[:1], strict=True))
    targets: dict[str, Mapping[str, str]] = {
        "none": {},
        "right": {intent: intent for intent in intents},
        "wrong": next_intent,
    }
    recogniser = speech.build_recogniser(definition, rejects=True)
    rows = []
    for name, target_by_intent in targets.items():
        counts = []
        for example, phones in zip(speech.examples, speech.observed_phones, strict=True):
            understanding = recogniser.with_target(target_by_intent.get(example.tag))(
                phones
            ).understanding
            expected_slots = Counter((span.tag, " ".join(span.words)) for span in example.spans)
            actual_slots = Counter(
                (slot["name"], slot["text"])
                for slot in understanding.slots
                if slot["name"] != INTENT
            )
            is_correct = understanding.meaning.get(INTENT) == example.tag
            counts.append(
                (
                    1,
                    not understanding.in_grammar,
                    is_correct,
                    2 * (expected_slots & actual_slots).total(),
                    expected_slots.total() + actual_slots.total(),
                )
            )
        ones, rejected, correct, matched, slots = np.array(counts, float).T
        rows.append(
            (
                name,
                _format_percentage(rejected, ones),
                _format_percentage(correct, ones),
                _format_percentage(matched, slots),
            )
        )
    return format_markdown_table(("Target", "Rejected %", "Intent accuracy %", "Slot F1 %"), rows)


def _format_percentage(numerators: Any, denominators: Any) -> str:
    """Format the ratio of the sums, with a 95% bootstrap interval over utterances."""
    samples = np.random.default_rng(0).integers(len(numerators), size=(_RESAMPLES, len(numerators)))
    low, high = np.percentile(
        100 * numerators[samples].sum(1) / denominators[samples].sum(1), (2.5, 97.5)
    )
    return f"{100 * numerators.sum() / denominators.sum():.1f} [{low:.1f}, {high:.1f}]"
