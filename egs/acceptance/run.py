"""Report how often each recogniser accepts commands and near misses, with the default settings."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from egs.acceptance.arguments import parse_arguments
from egs.acceptance.fit import get_weight
from egs.acceptance.near_misses import NEAR_MISS_KINDS
from egs.acceptance.trials import IN_GRAMMAR, TRIALS_BY_ROUTE, Trial
from egs.common.rates import format_rate, measure_calibration

from semlat.defaults import DEFAULT_THRESHOLD
from semlat.evaluation.markdown import format_markdown_table
from semlat.recognition.acceptance import decide_acceptance
from semlat.recognition.calibration import Route
from semlat.recognition.options import GrammarOptions


class Outcome(NamedTuple):
    trial: Trial
    confidence: float

    @property
    def is_hit(self) -> bool:
        """Whether a command was accepted and right, or anything else was accepted at all."""
        is_accepted = self.confidence >= DEFAULT_THRESHOLD
        return is_accepted and (self.trial.is_correct or not self.trial.kind.startswith(IN_GRAMMAR))


def judge_trial(trial: Trial, route: Route) -> Outcome:
    if trial.comparison is None:
        return Outcome(trial, 0.0)
    understanding = decide_acceptance(trial.comparison, trial.grammar, route, GrammarOptions())
    return Outcome(trial, understanding.confidence)


def _format_row(
    name: str, outcomes: Sequence[Outcome], is_selected: Callable[[Trial], bool]
) -> list[str]:
    cells = [name]
    for is_noisy in (False, True):
        selected = [x for x in outcomes if is_selected(x.trial) and bool(x.trial.snr) == is_noisy]
        hits = [outcome.is_hit for outcome in selected]
        groups = [outcome.trial.recording for outcome in selected]
        cells += [f"{sum(hits)} of {len(hits)}" if hits else "", format_rate(hits, groups)]
    return cells


def print_report(route: Route, outcomes: Sequence[Outcome]) -> None:
    trials = [outcome.trial for outcome in outcomes]
    rows = [
        _format_row("**commands, right**", outcomes, lambda trial: trial.kind == IN_GRAMMAR),
        _format_row("**near misses**", outcomes, lambda trial: trial.kind in NEAR_MISS_KINDS),
    ]
    for domain in sorted({trial.domain for trial in trials}):
        selected = [outcome for outcome in outcomes if outcome.trial.domain == domain]
        rows.append(_format_row(f"{domain}, right", selected, lambda x: x.kind == IN_GRAMMAR))
    for kind in sorted({trial.kind for trial in trials} - {IN_GRAMMAR}):
        rows.append(_format_row(kind, [x for x in outcomes if x.trial.kind == kind], bool))
    print(f"\n## {route}\n")
    print(format_markdown_table(("Accepted", "As recorded", "%", "In noise", "%"), rows))
    judged = [outcome for outcome in outcomes if outcome.trial.comparison]
    fractions, error = measure_calibration(
        [outcome.confidence for outcome in judged],
        [outcome.trial.is_correct for outcome in judged],
        [get_weight(outcome.trial.kind, outcome.trial.domain, route) for outcome in judged],
    )
    print("right by band:", *(f"{fraction:.2f}" for fraction in fractions), f"error {error:.3f}")


def main() -> None:
    corpus, routes = parse_arguments(__doc__, default_part="test")
    for route in routes:
        print_report(route, [judge_trial(x, route) for x in TRIALS_BY_ROUTE[route](corpus)])


if __name__ == "__main__":
    main()
