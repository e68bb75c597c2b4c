"""The coffee orders through Whisper and a transducer, with rejection on.

Spoken minimal pairs and sounds that are not speech also test the rejection. Each result is beside
that of parsing the model's plain transcript afterwards.
"""

import argparse
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from egs.acceptance.corpus import Utterance, read_utterances
from egs.acceptance.near_misses import NEAR_MISS_KINDS, iterate_near_misses
from egs.acceptance.trials import build_grammar
from egs.coffee.corpus import GRAMMAR, Order, build_off_menu_grammar, read_non_speech, read_orders
from egs.common.encodings import PARAKEET_TDT, WHISPER_BASE, EncodingCache
from egs.common.rates import format_rate
from scipy.optimize import minimize_scalar
from scipy.special import log_expit

import semlat
from semlat.evaluation.markdown import format_markdown_table
from semlat.recognition.calibration import load_calibration
from semlat.recognition.features import classify_span, extract_features
from semlat.recognition.options import GrammarOptions
from semlat.recognition.sequence import Searches, SequenceRecogniser

STEPS = {
    (PARAKEET_TDT, "dev"): (16, 6, 3),
    (PARAKEET_TDT, "test"): (10, 15, 1),
    (WHISPER_BASE, "dev"): (11, 5, 3),
    (WHISPER_BASE, "test"): (7, 14, 1),
}
"""Every nth order, minimal pair and sound is decoded."""
MAX_ORDER_COUNT = 41
"""Orders come by ascending group of SNRs, so this limit drops some of the least noisy."""
SHORT_REPLIES = semlat.Grammar.from_phrases(
    ["yes", "no", "okay", "thank you", "you", "bye", "stop"]
)
"""It has what Whisper tends to write for noise."""

_UNDERSTOOD = ("orders understood", "minimal pairs understood")


class Trial(NamedTuple):
    """One recording under one grammar."""

    recording: Order | Utterance
    label: str
    recogniser: SequenceRecogniser
    searches: Searches

    def is_right(self, meaning: Mapping[str, Any] | None) -> bool:
        """Whether `meaning`, which is None for a rejection, is the expected outcome."""
        if self.label not in _UNDERSTOOD or meaning is None:
            return self.label not in _UNDERSTOOD and meaning is None
        return isinstance(self.recording, Utterance) or self.recording.is_understood(meaning)


class Outcome(NamedTuple):
    recording: str
    is_right: bool
    is_right_afterwards: bool
    """By the parse of the plain transcript."""
    is_wrongly_accepted: bool


def list_recordings(args: argparse.Namespace, model_name: str) -> list[Order | Utterance]:
    steps = (1, 1, 1) if args.all else STEPS.get((model_name, args.part), (1, 1, 1))
    utterances = read_utterances(args.data, args.work, args.part)
    commands = [utterance for utterance in utterances if utterance.domain == "synthetic"]
    groups: tuple[Sequence[Order | Utterance], ...] = (
        read_orders(args.data, args.part),
        commands,
        read_non_speech(args.data, args.part),
    )
    orders, sentences, sounds = (x[::step] for x, step in zip(groups, steps, strict=True))
    return [*orders[: None if args.all else MAX_ORDER_COUNT], *sentences, *sounds]


def iterate_grammars(recording: Order | Utterance) -> Iterator[tuple[str, semlat.Grammar]]:
    if isinstance(recording, Utterance):
        yield "minimal pairs understood", build_grammar(recording.words)
        for kind, words in iterate_near_misses(recording.words, recording.id):
            if kind in NEAR_MISS_KINDS:
                yield f"near misses rejected: {kind}", build_grammar(words)
    elif recording.slots:
        yield "orders understood", GRAMMAR
        yield "off the menu, rejected", build_off_menu_grammar(recording)
    else:
        yield "no speech, rejected", SHORT_REPLIES


def iterate_trials(args: argparse.Namespace, model_name: str) -> Iterator[Trial]:
    encoder = EncodingCache(model_name, args.work)
    model = encoder.model
    get_recogniser = cache(partial(SequenceRecogniser, model=model, options=GrammarOptions()))
    for recording in list_recordings(args, model_name):
        encodings = [encoder.get_encoding(recording.id, recording.load_samples())]
        free = model.search(encodings)
        for label, grammar in iterate_grammars(recording):
            recogniser = get_recogniser(grammar)
            yield Trial(recording, label, recogniser, *recogniser.search(encodings, free, [None]))


def judge_trial(trial: Trial) -> Outcome:
    recording, _, recogniser, searches = trial
    understanding = recogniser.decide(searches, recording.id).understanding
    is_right = trial.is_right(understanding.meaning if understanding.in_grammar else None)
    words = searches.free[0].join_words(recogniser.model.speller) if searches.free else []
    parse = recogniser.parser.find_best_parse([word.word for word in words])
    return Outcome(
        getattr(recording, "recording", "") or recording.id,
        is_right,
        trial.is_right(parse.meaning if parse else None),
        understanding.in_grammar and not is_right,
    )


def fit_span_offset(trials: Iterable[Trial]) -> None:
    """Print the maximum-likelihood offset from CTC's model, for each sentence's worst span.

    Contradictions are left out, since they are rejected by rule.
    """
    coefficients = load_calibration("pieces").span
    rows = []
    for trial in trials:
        grammar = trial.recogniser.grammar
        for comparison, _, _ in islice(trial.recogniser.iterate_comparisons(trial.searches), 1):
            spans = comparison.spans
            if spans and not any(classify_span(span, comparison, grammar) for span in spans):
                logit = min(np.dot(extract_features(comparison, grammar).spans, coefficients))
                rows.append((logit, trial.is_right(comparison.parse.meaning)))
    logits, labels = np.array(rows).T
    fit = minimize_scalar(lambda x: -log_expit((2 * labels - 1) * (logits + x)).sum())
    print(f"offset {fit.x:.1f}, from {labels.sum():.0f} right sentences of {len(rows)}")


def format_row(outcomes: Sequence[Outcome]) -> list[str]:
    groups = [outcome.recording for outcome in outcomes]
    return [
        f"{sum(x.is_right for x in outcomes)} of {len(outcomes)}",
        format_rate([x.is_right for x in outcomes], groups),
        format_rate([x.is_right_afterwards for x in outcomes], groups),
        format_rate([x.is_right - x.is_right_afterwards for x in outcomes], groups),
        str(sum(x.is_wrongly_accepted for x in outcomes)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the evaluation data")
    parser.add_argument("--work", type=Path, default=Path("exp"))
    parser.add_argument("--part", choices=("dev", "test"), default="test")
    parser.add_argument("--models", nargs="+", default=(PARAKEET_TDT, WHISPER_BASE))
    parser.add_argument("--all", action="store_true", help="decode every recording of the part")
    parser.add_argument("--fit", action="store_true", help="fit SEQUENCE_SPAN_OFFSET on --part dev")
    args = parser.parse_args()
    logging.getLogger("semlat").setLevel(logging.ERROR)
    if args.fit:
        args.part = "dev"
        fit_span_offset(trial for name in args.models for trial in iterate_trials(args, name))
        return
    header = ("", "Right", "%", "Parsed afterwards", "Difference", "Wrongly accepted")
    for name in args.models:
        outcomes = defaultdict(list)
        for trial in iterate_trials(args, name):
            outcome = judge_trial(trial)
            for label in {trial.label, trial.label.partition(":")[0]}:
                outcomes[label].append(outcome)
        rows = [(label, *format_row(outcomes[label])) for label in sorted(outcomes)]
        print(f"\n## {name}\n\n{format_markdown_table(header, rows)}")


if __name__ == "__main__":
    main()
