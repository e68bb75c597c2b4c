"""Picovoice's speech-to-intent benchmark, in kitchen noise, with semlat's default settings."""

import argparse
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from egs.acceptance.corpus import SNRS
from egs.coffee.corpus import (
    GRAMMAR,
    SNR_GROUPS,
    Order,
    build_off_menu_grammar,
    build_other_request_grammar,
    read_non_speech,
    read_orders,
)
from egs.common.emissions import PARAKEET, WAV2VEC2, EmissionCache
from egs.common.rates import format_rate
from matplotlib.figure import Figure

import semlat
from semlat.defaults import DEFAULT_THRESHOLD
from semlat.evaluation.markdown import format_markdown_table

STEP_BY_MODEL = {PARAKEET: 1, WAV2VEC2: 5}
"""Every nth order is decoded. A step must be coprime to the length of each SNR group."""
PUBLISHED = {
    "Picovoice Rhino": (96, 97, 98, 99, 99, 99, 99),
    "Microsoft LUIS": (86, 89, 90, 91, 92, 93, 93),
    "IBM Watson": (72, 84, 89, 93, 95, 95, 96),
    "Amazon Lex": (80, 84, 85, 87, 87, 87, 88),
    "Google Dialogflow": (70, 78, 78, 80, 81, 82, 83),
}
CURVE_THRESHOLDS = (0.0, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)


class Outcome(NamedTuple):
    order: Order
    confidence: float
    """Negative if the search found no sentence."""
    is_correct: bool

    def is_understood(self, threshold: float) -> bool:
        return self.is_correct and self.confidence >= threshold

    def is_rejected(self, threshold: float) -> bool:
        return self.confidence < threshold


Measure = Callable[[Outcome, float], bool]


def decode_orders(
    model: EmissionCache, orders: Sequence[Order], get_grammar: Callable[[Order], semlat.Grammar]
) -> list[Outcome]:
    """Reject nothing, so that any threshold can be applied afterwards."""
    get_recogniser = cache(
        partial(
            semlat.CtcRecogniser, speller=model.speller, frame_shift=model.frame_shift, threshold=0
        )
    )
    outcomes = []
    for order in orders:
        emissions = model.get_emissions(order.id, order.load_samples)
        understanding = get_recogniser(get_grammar(order))(emissions).understanding
        confidence = understanding.confidence if understanding.in_grammar else -1.0
        outcomes.append(Outcome(order, confidence, order.is_understood(understanding.meaning)))
    return outcomes


def compute_rates(outcomes: Sequence[Outcome], measure: Measure, threshold: float) -> list[float]:
    """The percentage at each of `SNRS`."""
    hits = [[measure(x, threshold) for x in outcomes if x.order.snr == snr] for snr in SNRS]
    return [100 * float(np.mean(snr_hits)) for snr_hits in hits]


def format_mean(outcomes: Sequence[Outcome], measure: Measure, threshold: float) -> str:
    noisy = [outcome for outcome in outcomes if outcome.order.snr]
    hits = [measure(outcome, threshold) for outcome in noisy]
    return format_rate(hits, [x.order.recording for x in noisy], [x.order.snr for x in noisy])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="has the directory coffee")
    parser.add_argument("--work", type=Path, default=Path("exp"))
    parser.add_argument("--part", choices=SNR_GROUPS, default="test")
    parser.add_argument("--models", nargs="+", default=STEP_BY_MODEL)
    args = parser.parse_args()
    figure = Figure((10, 4), layout="constrained")
    snr_axes, curve_axes = figure.subplots(1, 2)
    rows, curve_rows = [], []
    for name in args.models:
        model = EmissionCache(name, args.work)
        orders = read_orders(args.data, args.part)[:: STEP_BY_MODEL.get(name, 1)]
        on_menu = decode_orders(model, orders, lambda _: GRAMMAR)
        off_menu = decode_orders(model, orders, build_off_menu_grammar)
        other_requests = decode_orders(model, orders, build_other_request_grammar)
        sounds = decode_orders(model, read_non_speech(args.data, args.part), lambda _: GRAMMAR)
        accepted_count = sum(not sound.is_rejected(DEFAULT_THRESHOLD) for sound in sounds)
        print(f"{name} accepts {accepted_count} of {len(sounds)} sounds that are not speech")
        measures = {
            "understood": (on_menu, Outcome.is_understood),
            "off the menu, rejected": (off_menu, Outcome.is_rejected),
            "another request, rejected": (other_requests, Outcome.is_rejected),
        }
        for label, measured in measures.items():
            cells = [f"{rate:.1f}" for rate in compute_rates(*measured, DEFAULT_THRESHOLD)]
            rows.append((name, label, *cells, format_mean(*measured, DEFAULT_THRESHOLD)))
            curve_rows.append(
                (
                    name,
                    label,
                    *(f"{np.mean(compute_rates(*measured, x)):.1f}" for x in CURVE_THRESHOLDS),
                )
            )
        snr_axes.plot(
            SNRS, compute_rates(on_menu, Outcome.is_understood, DEFAULT_THRESHOLD), "o-", label=name
        )
        thresholds = np.linspace(0, 1, 101).tolist()
        curve_axes.plot(
            [np.mean(compute_rates(off_menu, Outcome.is_rejected, x)) for x in thresholds],
            [np.mean(compute_rates(on_menu, Outcome.is_understood, x)) for x in thresholds],
            "o-",
            markevery=[thresholds.index(DEFAULT_THRESHOLD)],
        )
    print(format_markdown_table(("Model", "%", *(f"{snr} dB" for snr in SNRS), "Mean"), rows))
    print(
        format_markdown_table(("Model", "% at threshold", *map(str, CURVE_THRESHOLDS)), curve_rows)
    )
    for name, rates in PUBLISHED.items():
        snr_axes.plot(SNRS, rates, "--", linewidth=1, label=f"{name} (published)")
    snr_axes.set(xlabel="SNR in kitchen noise, dB", ylabel="Orders understood, %", ylim=(40, 101))
    snr_axes.legend(fontsize="small", loc="lower right")
    curve_axes.set(xlabel="Off-menu orders rejected, %", xlim=(50, 100.5), ylim=(70, 100.4))
    curve_axes.set_title("Dots are the default threshold")
    figure.savefig(args.work / "coffee.png", dpi=90)


if __name__ == "__main__":
    main()
