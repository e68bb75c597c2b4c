"""The coefficients that turn features into probabilities, for each kind of recogniser.

`egs/acceptance/fit.py` writes them.
"""

import functools
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from semlat.recognition.features import SentenceFeatures, SpanFeatures

Route = Literal["pieces", "characters", "lattice", "sphinx", "hmm", "phonemes", "sequence"]

CALIBRATION_PATH = Path(__file__).parents[1] / "data/acceptance.json"
SEQUENCE_SPAN_OFFSET = -6.5
"""A transducer or Whisper has the model of CTC pieces, with this added to each span's log odds: its
decoder finds a plausible but wrong word likelier than CTC does. `egs.coffee.sequence` fits it."""


class Calibration(NamedTuple):
    sentence: SentenceFeatures
    span: SpanFeatures


@functools.cache
def load_calibration(route: Route) -> Calibration:
    if route == "sequence":
        sentence, span = load_calibration("pieces")
        return Calibration(sentence, span._replace(constant=span.constant + SEQUENCE_SPAN_OFFSET))
    coefficients = json.loads(CALIBRATION_PATH.read_text())[route]
    return Calibration(
        SentenceFeatures(**coefficients["sentence"]), SpanFeatures(**coefficients["span"])
    )


def compute_probability(features: Sequence[float], coefficients: Sequence[float]) -> float:
    return compute_sigmoid(math.fsum(x * y for x, y in zip(features, coefficients, strict=True)))


def compute_sigmoid(logit: float) -> float:
    """A logit that is not a number gives 0, so that a fault in the evidence accepts nothing."""
    return 0.0 if math.isnan(logit) else (1 + math.tanh(logit / 2)) / 2
