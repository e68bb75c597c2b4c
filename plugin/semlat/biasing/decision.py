"""The calibrated decision: a two-stage logistic model for each kind of evidence."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from semlat.arrays import Floats
from semlat.biasing.evidence import Evidence
from semlat.biasing.features import Features, compute_support_features, find_nonwords

COEFFICIENT_DIRECTORY = Path(__file__).parent.parent / "data"

Coefficients = Mapping[str, float]
"""By feature name. "bias" is the intercept."""


class DecisionModel(NamedTuple):
    """The second stage sees the first one's log odds, and those of related candidates."""

    first_stage: Coefficients
    second_stage: Coefficients
    threshold: Coefficients
    """The log odds above which a candidate is accepted. It is lower where the old words are
    unlikely to be right, since a wrong replacement then costs little."""

    def compute_thresholds(self, evidence: Evidence) -> Floats:
        features = {**evidence.features, "old_is_nonword": find_nonwords(evidence.features)}
        thresholds = apply_coefficients(self.threshold, features)
        return np.broadcast_to(thresholds, evidence.candidates.span_ids.shape)

    def compute_log_odds(self, evidence: Evidence) -> Floats:
        """Return the log odds that each candidate corrects an error, before any boost."""
        if not len(evidence.candidates.span_ids):
            return np.zeros(0)
        features = compute_second_stage_features(evidence, self.first_stage)
        return apply_coefficients(self.second_stage, features)


def apply_coefficients(coefficients: Coefficients, features: Features) -> Floats:
    names = [name for name in coefficients if name != "bias"]
    matrix = np.array([features[name] for name in names], np.float64)
    return np.asarray(
        np.array([coefficients[name] for name in names]) @ matrix + coefficients["bias"]
    )


def add_text_log_odds(evidence: Evidence) -> Evidence:
    """Add the feature `text_log_odds`: the text model's first stage, less its document features.

    That model was fitted on far more errors than the others, and on multi-word terms.
    """
    features = evidence.features
    coefficients = load_decision_model("text").first_stage
    shared = {name: value for name, value in coefficients.items() if name in (*features, "bias")}
    log_odds = apply_coefficients(shared, features)
    return evidence._replace(features={**features, "text_log_odds": log_odds})


def compute_second_stage_features(evidence: Evidence, first_stage: Coefficients) -> Features:
    log_odds = apply_coefficients(first_stage, evidence.features)
    spans, hotwords, candidates, features = evidence
    support = compute_support_features(spans, hotwords, candidates, log_odds)
    return {**features, **support, "first_stage": log_odds}


def locate_decision_model(kind: str) -> Path:
    """Return the file of the bundled model for `kind`, which the recipes in egs write."""
    return COEFFICIENT_DIRECTORY / f"hotword-{kind}.json"


@cache
def load_decision_model(kind: str) -> DecisionModel:
    return DecisionModel(**json.loads(locate_decision_model(kind).read_text(encoding="utf-8")))
