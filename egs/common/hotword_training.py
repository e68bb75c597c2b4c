"""Labelling hotword candidates against a reference, and fitting the logistic decision."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from rapidfuzz.distance import Levenshtein
from scipy.special import expit

from semlat.arrays import Array, Bools, Floats, Ints, compute_row_splits
from semlat.biasing.decision import (
    DecisionModel,
    apply_coefficients,
    compute_second_stage_features,
    load_decision_model,
    locate_decision_model,
)
from semlat.biasing.evidence import Evidence
from semlat.biasing.features import Features, find_old_words
from semlat.biasing.spoken_forms import normalize_text

Example = tuple[Evidence, Bools]
"""A document's or an utterance's candidates, with their labels."""

CONTEXT_WORD_COUNT = 3
NEWTON_ITERATIONS = 14
MIN_SAMPLING_RATE = 0.02
MIN_RELEVANT_LOG_ODDS = -6.0
HARMLESS_ERROR_COST = 0.2


def align_boundaries(hypothesis: Sequence[str], reference: Sequence[str]) -> Ints:
    """Map each word boundary of `hypothesis` to one of `reference`."""
    boundaries = np.full(len(hypothesis) + 1, len(reference))
    for block in Levenshtein.opcodes(hypothesis, reference):
        steps = np.arange(block.src_end - block.src_start) * (block.tag != "delete")
        boundaries[block.src_start : block.src_end] = block.dest_start + steps
    boundaries[0] = 0
    return boundaries


def label_candidates(evidence: Evidence, reference: Sequence[str]) -> Bools:
    """Label the candidates of a document whose normalised reference is `reference`.

    A candidate is correct if its words are in the reference nearby, it removes word errors, and
    no overlapping span removes more with the same words.
    """
    spans, hotwords, candidates, _ = evidence
    words = spans.spoken_words
    texts = {
        form: " ".join(normalize_text(hotwords.written_texts[form]))
        for form in set(candidates.form_ids.tolist())
    }
    boundaries = align_boundaries(words, reference)
    reference_words = set(reference)
    gains = np.zeros(len(candidates.span_ids), int)
    helpful = defaultdict(list)
    pairs = zip(candidates.span_ids.tolist(), candidates.form_ids.tolist(), strict=True)
    for index, (span, form) in enumerate(pairs):
        begin, end = spans.phrases.word_begins[span], spans.phrases.word_ends[span]
        text = texts[form]
        if spans.is_stem[span]:
            text += words[end - 1][-spans.units.suffix_letter_counts[spans.last_units[span]] :]
        if not reference_words.issuperset(new_words := text.split()):
            continue
        left = max(begin - CONTEXT_WORD_COUNT, 0)
        right = min(end + CONTEXT_WORD_COUNT, len(words))
        expected = reference[boundaries[left] : boundaries[right]]
        if f" {text} " in " ".join(["", *expected, ""]):
            replaced = [*words[left:begin], *new_words, *words[end:right]]
            old_error_count = Levenshtein.distance(words[left:right], expected)
            gains[index] = old_error_count - Levenshtein.distance(replaced, expected)
            helpful[text].append((index, begin, end))
    labels = gains > 0
    for group in helpful.values():
        indices, begins, ends = np.array(group).T
        overlaps = (begins[:, None] < ends) & (begins < ends[:, None])
        labels[indices] &= gains[indices] >= (overlaps * gains[indices]).max(axis=1)
    return labels


def fit_logistic(
    features: Mapping[str, Array], labels: Bools, l2_penalty: float, weights: Floats | float = 1.0
) -> dict[str, float]:
    """Fit by Newton's method. `l2_penalty` applies to the standardised features' coefficients."""
    matrix = np.column_stack([np.ones(len(labels)), *features.values()])
    scales = np.append(1, [1 if x.dtype == bool else x.std() or 1 for x in features.values()])
    matrix /= scales
    penalties = np.append(1e-6, np.full(len(features), l2_penalty))
    coefficients = np.zeros(len(scales))
    for _ in range(NEWTON_ITERATIONS):
        probabilities = expit(matrix @ coefficients)
        gradient = matrix.T @ (weights * (labels - probabilities)) - penalties * coefficients
        hessian = (matrix.T * (weights * probabilities * (1 - probabilities))) @ matrix
        coefficients += np.linalg.solve(hessian + np.diag(penalties), gradient)
    return dict(zip(["bias", *features], (coefficients / scales).round(4).tolist(), strict=True))


def fit_decision_model(
    examples: Sequence[Example],
    first_names: Sequence[str],
    second_names: Sequence[str],
    l2_penalty: float,
) -> DecisionModel:
    """Fit both stages on the named features of the candidates that are no exact match."""
    examples = [example for example in examples if len(example[1])]
    first_stage = _fit_stage(examples, lambda x: x.features, first_names, l2_penalty)
    second_stage = _fit_stage(
        examples, lambda x: compute_second_stage_features(x, first_stage), second_names, l2_penalty
    )
    return DecisionModel(first_stage, second_stage, {"bias": 0.0})


def find_harmful_candidates(evidence: Evidence, reference: Sequence[str]) -> Bools:
    """Mark the candidates that would replace a correct word, or only insert one."""
    spans, _, candidates, features = evidence
    is_correct = np.zeros(len(spans.spoken_words), bool)
    for block in Levenshtein.opcodes(spans.spoken_words, reference):
        is_correct[block.src_start : block.src_end] = block.tag == "equal"
    totals = compute_row_splits(is_correct)
    begins, ends = find_old_words(spans, candidates)
    return np.asarray((totals[ends] > totals[begins]) | features["inserts_word"])


def fit_threshold(
    model: DecisionModel,
    examples: Sequence[Example],
    is_harmful: Sequence[Bools],
    names: Sequence[str],
    margin: float,
) -> DecisionModel:
    """Fit where a replacement's expected gain is zero, as a function of the named features.

    Replacing one wrong word by another costs `HARMLESS_ERROR_COST` of an error. `margin` is in
    log odds of the gain, and a negative one accepts more.
    """
    rows = []
    for (evidence, labels), harmful in zip(examples, is_harmful, strict=True):
        log_odds = model.compute_log_odds(evidence)
        is_relevant = (log_odds > MIN_RELEVANT_LOG_ODDS) & ~evidence.candidates.is_exact
        costs = np.where(labels | harmful, 1, HARMLESS_ERROR_COST)
        columns = (labels, costs, log_odds, *(evidence.features[name] for name in names))
        rows.append([column[is_relevant] for column in columns])
    labels, costs, *values = map(np.concatenate, zip(*rows, strict=True))
    fit = fit_logistic(dict(zip(["log_odds", *names], values, strict=True)), labels, 1.0, costs)
    slope = fit.pop("log_odds")
    fit["bias"] -= margin
    return model._replace(threshold={name: round(-x / slope, 4) for name, x in fit.items()})


def _fit_stage(
    examples: Sequence[Example],
    get_features: Callable[[Evidence], Features],
    names: Sequence[str],
    l2_penalty: float,
) -> dict[str, float]:
    """Fit on all positives and a weighted sample of negatives, which a pilot fit chooses."""
    random = np.random.default_rng(0)
    all_features = [get_features(evidence) for evidence, _ in examples]
    coefficients: dict[str, float] = {}
    for _ in range(2):
        rows = []
        for features, (evidence, labels) in zip(all_features, examples, strict=True):
            rates = np.where(labels, 1, MIN_SAMPLING_RATE)
            if coefficients:
                probabilities = expit(apply_coefficients(coefficients, features))
                rates = np.clip(probabilities / MIN_SAMPLING_RATE, rates, 1)
            is_sampled = (random.random(len(labels)) < rates) & ~evidence.candidates.is_exact
            columns = (labels, 1 / rates, *(features[name] for name in names))
            rows.append([column[is_sampled] for column in columns])
        labels, weights, *values = map(np.concatenate, zip(*rows, strict=True))
        coefficients = fit_logistic(
            dict(zip(names, values, strict=True)), labels, l2_penalty, weights
        )
    return coefficients


def save_decision_model(kind: str, model: DecisionModel) -> None:
    """Replace the bundled model."""
    locate_decision_model(kind).write_text(json.dumps(model._asdict(), indent=1) + "\n")
    load_decision_model.cache_clear()


def compute_interval(numerators: Ints, denominators: Ints) -> str:
    """Format a ratio of sums as a percentage, with a 95% bootstrap interval over the entries."""
    samples = np.random.default_rng(0).integers(len(numerators), size=(2000, len(numerators)))
    ratios = (
        100 * numerators[samples].sum(axis=1) / np.maximum(denominators[samples].sum(axis=1), 1)
    )
    low, high = np.percentile(ratios, (2.5, 97.5))
    return f"{100 * numerators.sum() / (denominators.sum() or 1):.1f} [{low:.1f}, {high:.1f}]"


def print_row(*cells: object) -> None:
    """Print one row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)
