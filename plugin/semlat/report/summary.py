"""A run's word error rates, counted as `semlat score` counts them."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

from semlat.errors import SemlatError
from semlat.evaluation.normalisation import Spelling
from semlat.evaluation.wer import (
    ErrorCounts,
    Gain,
    Transcripts,
    count_errors,
    paired_gain,
)

_MIN_BOOTSTRAP_DOCUMENTS = 5
"""With fewer documents, the bootstrap resamples utterances instead."""

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Summary:
    before: ErrorCounts
    after: ErrorCounts
    gain: Gain | None
    """None if there were no errors to avoid."""
    resampled: str
    missing: int
    """References with no hypothesis, whose words count as deleted."""


def compute_summary(
    references: Transcripts,
    before: Transcripts,
    after: Transcripts,
    normaliser: Spelling,
    documents: Mapping[str, str] | None,
    present: bool,
) -> Summary:
    """Score both systems. With `present`, references without a hypothesis are skipped."""
    if not references.keys() & after.keys():
        raise SemlatError("the references have none of these utterances' ids")
    if unreferenced_ids := after.keys() - references.keys():
        logger.warning(
            "%d utterances have no reference, such as %s",
            len(unreferenced_ids),
            min(unreferenced_ids),
        )
    if present:
        references = {id: words for id, words in references.items() if id in after}
    old_counts, new_counts = (
        count_errors(references, hypotheses, normaliser) for hypotheses in (before, after)
    )
    if (
        documents
        and len({documents[id] for id in references if id in documents}) < _MIN_BOOTSTRAP_DOCUMENTS
    ):
        documents = None
    gain = (
        paired_gain(old_counts, new_counts, documents or None) if old_counts.errors.any() else None
    )
    missing = len(references.keys() - after.keys())
    return Summary(
        old_counts, new_counts, gain, "documents" if documents else "utterances", missing
    )
