"""Fit each recogniser's confidence on the development part, and store it in the package."""

import json

from egs.acceptance.arguments import parse_arguments
from egs.acceptance.regression import fit_calibration
from egs.acceptance.trials import IN_GRAMMAR, TRIALS_BY_ROUTE, Trial

from semlat.recognition.calibration import CALIBRATION_PATH
from semlat.recognition.features import classify_span, extract_features

_OUT_OF_GRAMMAR_WEIGHT = 0.5
_ORDER_WEIGHT = 4.0
"""The coffee orders are the only real commands in real noise."""
_WEAK_MODEL_FACTOR = 2.0
"""Where a recogniser cannot both accept commands and reject near misses, safety wins."""
_PHONEME_WEIGHT = 0.25
_WEIGHTS_BY_KIND = {
    "sound-alike": 0.2,
    "other speech": 1.0,
    "off the list": 1.0,
    "wrong path": 0.4,
    "unknown word": 0.12,
}
_SPELLING_FEATURES = (
    "is_nonword",
    "log_frequency",
    "rarity",
    "log_shared_letters",
    "log_surplus_letters",
    "log_matched_letters",
)
UNUSED_FEATURES = {
    "hmm": (*_SPELLING_FEATURES, "is_homophone", "is_minor", "log_edits", "relative_distance"),
    "phonemes": _SPELLING_FEATURES,
    "lattice": ("log_shared_letters", "log_matched_letters"),
}
"""A learned model's words may be of any language, and phone strings have no spelling. Lattices have
scores of many scales, so a span's length must not excuse its loss."""


MAX_LOSS_COEFFICIENTS = {"lattice": -0.4}
"""A lattice holds only paths of small loss, so its trials say little of what a large one means."""


def get_weight(kind: str, domain: str, route: str) -> float:
    """The weight of a trial, which sets the mix of speech for which confidences are calibrated."""
    if kind.startswith(IN_GRAMMAR):
        return _ORDER_WEIGHT if (domain, route) == ("coffee", "pieces") else 1.0
    if route == "phonemes":  # the channel itself makes one-phone changes
        return _PHONEME_WEIGHT * (kind != "sound-alike")
    weight = _WEIGHTS_BY_KIND.get(kind, _OUT_OF_GRAMMAR_WEIGHT)
    return _WEAK_MODEL_FACTOR * weight if route in ("characters", "sphinx", "hmm") else weight


def _is_informative(trial: Trial, route: str) -> bool:
    """A contradiction is rejected by rule. The HMM's digits stand for any words, so they count."""
    if (comparison := trial.comparison) is None:
        return False
    contradictions = (classify_span(span, comparison, trial.grammar) for span in comparison.spans)
    return route == "hmm" or not any(contradictions)


def main() -> None:
    corpus, routes = parse_arguments(__doc__, default_part="dev")
    stored = json.loads(CALIBRATION_PATH.read_text())
    for route in routes:
        trials = [
            trial for trial in TRIALS_BY_ROUTE[route](corpus) if _is_informative(trial, route)
        ]
        calibration = fit_calibration(
            [extract_features(x.comparison, x.grammar) for x in trials if x.comparison],
            [trial.is_correct for trial in trials],
            [get_weight(trial.kind, trial.domain, route) for trial in trials],
            UNUSED_FEATURES.get(route, ()),
            MAX_LOSS_COEFFICIENTS.get(route),
        )
        stored[route] = {name: model._asdict() for name, model in calibration._asdict().items()}
        CALIBRATION_PATH.write_text(json.dumps(stored, indent=1) + "\n")


if __name__ == "__main__":
    main()
