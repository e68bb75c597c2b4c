"""From the numeric fields of an N-best list's hypotheses to score columns."""

import math
import re
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from semlat.arrays import Floats
from semlat.errors import InputError
from semlat.lattice import ACOUSTIC, LM, SCORE, WORDS
from semlat.lattice.ranks import RANK, RESIDUAL, UNSCORED_SLOPE, compute_rank_penalties

Hypotheses = Sequence[Mapping[str, Any]]

_LOG = r"(log(p|probs?|probability|likelihood|score)|ll)"
_TOTAL_PATTERNS = (
    "score",
    rf"(total|tot|sum|sequences?|combined|final)?({_LOG}|scores?|cost)",
    rf"(avg|average|mean|norm|normali[sz]ed)({_LOG}|score)",
    "conf|confidence|prob|probability|posterior",
)
"""In order of preference. They match a name in lower case, without separators."""
_PART_PATTERNS = {
    ACOUSTIC: rf"(am|ac|acoustic)({_LOG}|scores?|cost)?",
    LM: rf"(lm|language|languagemodel|graph)({_LOG}|scores?|cost)|lm",
}
_MAYBE_PROBABILITY = re.compile(rf"score|{_TOTAL_PATTERNS[-1]}")
_MAX_SCORE = 1e30


class Columns(NamedTuple):
    scores: dict[str, Floats]
    """Natural logs, one per hypothesis. They all have weight 1."""
    unknown: dict[str, Floats]
    """The other numeric fields, as they are."""


def is_number(value: object) -> bool:
    return type(value) in (int, float)


def read_columns(hypotheses: Hypotheses, skipped: Sequence[str]) -> Columns:
    """Turn every numeric field but those in `skipped` into a column.

    The scores sum to the recogniser's total where it gives one, plus the rank penalty.

    Raises:
        InputError: If a score is missing or not a number, or if there is no known score and an
            unknown field could be one.
    """
    is_semlat_output = _is_semlat_output(hypotheses)
    if not is_semlat_output:  # ESPnet nests the parts of its total
        hypotheses = [
            {**entry["scores"], **entry} if isinstance(entry.get("scores"), dict) else entry
            for entry in hypotheses
        ]
    names = (name for entry in hypotheses for name, value in entry.items() if value is not None)
    fields = [name for name in dict.fromkeys(names) if name not in skipped]
    candidates = [name for name in fields if name != "scores" or is_number(hypotheses[0].get(name))]
    total_field = _find_field(candidates, *_TOTAL_PATTERNS)
    parts = {
        column: field
        for column, pattern in _PART_PATTERNS.items()
        if (field := _find_field(candidates, pattern))
    }
    if ACOUSTIC in parts and LM not in parts:  # an end-to-end model's score includes its own LM
        acoustic_field = parts.pop(ACOUSTIC)
        total_field = total_field or acoustic_field
    unknown = {
        field: np.array(
            [entry[field] if _is_finite(entry.get(field)) else 0 for entry in hypotheses], float
        )
        for field in fields
        if field not in (total_field, *parts.values())
        and any(is_number(hypothesis.get(field)) for hypothesis in hypotheses)
    }
    scores = {column: _read_log_scores(hypotheses, field) for column, field in parts.items()}
    if total_field is None and ACOUSTIC not in scores:
        ranks = _read_ranks(unknown, len(hypotheses))
        if LM in scores:  # which is not what the recogniser ranked by
            unknown[parts[LM]] = scores[LM]
        return Columns({SCORE: 0.0 - UNSCORED_SLOPE * np.log(ranks)}, unknown)

    part_sum = sum(scores.values(), np.zeros(len(hypotheses)))
    total = _read_log_scores(hypotheses, total_field) if total_field else part_sum
    if ACOUSTIC not in scores:
        scores[SCORE] = total
        part_sum = part_sum + total
    if total_field and parts:
        is_possible = np.isfinite(part_sum)
        scores[RESIDUAL] = np.subtract(total, part_sum, out=np.zeros(len(total)), where=is_possible)
    if not is_semlat_output:
        scores[RANK] = compute_rank_penalties(total)
    return Columns(scores, unknown)


def _normalise_name(field: str) -> str:
    return re.sub(r"[-_ ]", "", field.lower())


def _find_field(fields: Sequence[str], *patterns: str) -> str | None:
    matches = (
        field
        for pattern in patterns
        for field in fields
        if re.fullmatch(pattern, _normalise_name(field))
    )
    return next(matches, None)


def _is_finite(value: Any) -> bool:
    return is_number(value) and abs(value) < _MAX_SCORE


def _is_semlat_output(hypotheses: Hypotheses) -> bool:
    """Return whether `format_nbest` wrote the list, so that its totals are in nats."""
    columns = hypotheses[0].get("scores")
    return isinstance(columns, dict) and WORDS in columns


def _read_ranks(unknown: dict[str, Floats], count: int) -> Floats:
    """Return each rank from 1 in a list with no scores: by the `rank` field, or by position."""
    order = unknown.pop(RANK, np.arange(count))
    for field, values in unknown.items():
        is_counter = np.array_equal(np.diff(values), np.ones(count - 1))
        if np.ptp(values) and not is_counter:
            raise InputError(
                f'the hypotheses have no known score, and "{field}" may be one; '
                'rename it "score" if higher is better or "cost" if lower is, or remove it'
            )
    return np.argsort(np.argsort(order, kind="stable")) + 1.0


def _read_log_scores(hypotheses: Hypotheses, field: str) -> Floats:
    name = _normalise_name(field)
    sign = -1 if name.endswith("cost") else 1
    values: list[Any] = [hypothesis.get(field) for hypothesis in hypotheses]
    for rank, value in enumerate(values, 1):
        if not (_is_finite(value) or value == -sign * math.inf):
            description = (
                "NaN" if value != value else "missing" if value is None else reprlib.repr(value)
            )
            raise InputError(
                f"the {field} of hypothesis {rank} is {description}; give all a number, or none"
            )
    scores = sign * np.array(values, np.float64)
    # No log probability is positive. Zeros alone are a tie in either reading.
    in_unit_interval = scores.min() >= 0 and 0 < scores.max() <= 1
    if (
        in_unit_interval
        and _MAYBE_PROBABILITY.fullmatch(name)
        and not _is_semlat_output(hypotheses)
    ):
        return np.log(scores, out=np.full(len(scores), -np.inf), where=scores > 0)
    return scores
