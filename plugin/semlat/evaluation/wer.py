"""Word error rates as Kaldi and sclite count them, and confidence intervals of a difference."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import kaldialign
import numpy as np

from semlat.arrays import Ints
from semlat.errors import SemlatError
from semlat.evaluation.normalisation import (
    DEFAULT_NORMALISER,
    Normaliser,
    Spelling,
    tokenise_transcript,
)
from semlat.evaluation.sclite import align_words as align_as_sclite

Transcripts = Mapping[str, Sequence[str]]
"""Each utterance's text, as a string or a sequence of words."""

_RESAMPLE_COUNT = 10_000
_MIN_UNIT_COUNT = 5
GAP = " "  # never a word

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ErrorCounts:
    """Counts for each utterance of the references, in their order."""

    utterances: list[str]
    words: Ints
    insertions: Ints
    deletions: Ints
    substitutions: Ints
    metric: str = "WER"
    """With "CER", `words` and the errors count characters."""

    @property
    def errors(self) -> Ints:
        return self.insertions + self.deletions + self.substitutions

    @property
    def wer(self) -> float:
        """In percent."""
        return float(100 * self.errors.sum() / self.words.sum())

    def __str__(self) -> str:
        """The line that Kaldi's `compute-wer` prints."""
        kinds = f"{self.insertions.sum()} ins, {self.deletions.sum()} del"
        kinds += f", {self.substitutions.sum()} sub"
        totals = f"{self.errors.sum()} / {self.words.sum()}"
        return f"%{self.metric} {self.wer:.2f} [ {totals}, {kinds} ]"


def count_errors(
    references: Transcripts | Sequence[str],
    hypotheses: Transcripts | Sequence[str],
    spelling: Spelling = DEFAULT_NORMALISER,
    sclite: bool = False,
) -> ErrorCounts:
    """Count the insertions, deletions and substitutions of each utterance.

    Args:
        references: A mapping from id to text or words, a sequence of texts, or one text.
        hypotheses: The same. An id that is missing here counts as all deletions.
        spelling: A `Normaliser`, or a function from a word to the form that is compared.
        sclite: Let a substitution cost 4 and the other errors 3. Kaldi's costs are all 1.

    Raises:
        SemlatError: If the references have no words.
        ValueError: If the two cannot be paired, by id or by index.
    """
    if isinstance(references, Mapping) != isinstance(hypotheses, Mapping):
        raise ValueError("references and hypotheses must both be mappings, or neither")
    is_paired_by_index = not isinstance(references, Mapping)
    references = _index_transcripts(references)
    hypotheses = _index_transcripts(hypotheses)
    if is_paired_by_index and len(references) != len(hypotheses):
        raise ValueError(f"got {len(references)} references but {len(hypotheses)} hypotheses")
    rows = []
    for id, reference in references.items():
        expected = tokenise_transcript(reference, spelling)
        actual = tokenise_transcript(hypotheses.get(id, ()), spelling)
        rows.append((len(expected), *_count_edits(expected, actual, sclite)))
    if not any(row[0] for row in rows):
        raise SemlatError("the references have no words")
    token_counts, insertions, deletions, substitutions = np.array(rows).T
    metric = "CER" if isinstance(spelling, Normaliser) and spelling.characters else "WER"
    return ErrorCounts(list(references), token_counts, insertions, deletions, substitutions, metric)


def _index_transcripts(transcripts: Transcripts | Sequence[str]) -> Transcripts:
    if isinstance(transcripts, Mapping):
        return transcripts
    texts = [transcripts] if isinstance(transcripts, str) else transcripts
    return {str(index): text for index, text in enumerate(texts)}


def _count_edits(expected: list[str], actual: list[str], sclite: bool) -> tuple[int, int, int]:
    """Return the insertions, deletions and substitutions."""
    if expected and not sclite:  # compute-wer breaks ties differently from kaldialign.align
        counts = kaldialign.edit_distance(expected, actual)
        return counts["ins"], counts["del"], counts["sub"]
    pairs = align_words(expected, actual, sclite)
    insertions, deletions = (sum(pair[side] == GAP for pair in pairs) for side in (0, 1))
    return insertions, deletions, sum(a != b for a, b in pairs) - insertions - deletions


def format_alignment(
    reference: Sequence[str],
    hypothesis: Sequence[str],
    spelling: Spelling = DEFAULT_NORMALISER,
    sclite: bool = False,
) -> str:
    """The words in a line, with each error as `(reference->hypothesis)` and `*` for nothing."""
    tokens = [tokenise_transcript(text, spelling) for text in (reference, hypothesis)]
    return " ".join(
        expected if expected == actual else f"({expected.strip() or '*'}->{actual.strip() or '*'})"
        for expected, actual in align_words(tokens[0], tokens[1], sclite)
    )


def align_words(
    reference: list[str], hypothesis: list[str], sclite: bool = False
) -> list[tuple[str, str]]:
    return list((align_as_sclite if sclite else kaldialign.align)(reference, hypothesis, GAP))


@dataclass(frozen=True)
class Gain:
    """The percentage of the baseline's errors that a system avoids, and its 95% interval."""

    estimate: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.estimate:+.1f}% [{self.low:+.1f}, {self.high:+.1f}]"


def paired_gain(
    baseline: ErrorCounts, system: ErrorCounts, documents: Mapping[str, str] | None = None
) -> Gain:
    """A paired bootstrap over utterances (Bisani and Ney, 2004), or over whole `documents`."""
    if baseline.utterances != system.utterances:
        raise ValueError("a paired comparison needs the same utterances on both sides")
    if not baseline.errors.any():
        raise SemlatError("the baseline makes no errors, so no fraction of them can be avoided")
    if documents is not None and not documents.keys() & set(system.utterances):
        raise SemlatError("the list of documents has none of these utterances")
    documents = documents or {}
    _, unit = np.unique(
        [documents.get(utterance, f" {utterance}") for utterance in system.utterances],
        return_inverse=True,
    )
    errors = np.stack([np.bincount(unit, counts.errors) for counts in (baseline, system)], axis=1)

    if len(errors) < _MIN_UNIT_COUNT:
        logger.warning(
            "the interval rests on only %d resampled units; do not trust it", len(errors)
        )

    # Units with the same pair of counts are interchangeable, so a resample is one multinomial.
    kinds, counts = np.unique(errors, axis=0, return_counts=True)
    draws = np.random.default_rng(0).multinomial(len(errors), counts / len(errors), _RESAMPLE_COUNT)
    before, after = (np.vstack((counts, draws)) @ kinds).T
    measured, *resampled = 100 * (before - after) / np.maximum(before, 1)
    return Gain(float(measured), *np.percentile(resampled, (2.5, 97.5)).tolist())
