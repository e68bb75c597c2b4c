"""Fit the decision on text evidence, on half of the calls, and replace the bundled model."""

import argparse
import random
from collections.abc import Iterator
from pathlib import Path

from egs.common.hotword_training import (
    Example,
    fit_decision_model,
    label_candidates,
    save_decision_model,
)
from egs.earnings21.corpus import (
    RECOGNISERS,
    Corpus,
    normalize_segments,
    split_chunks,
    split_reference,
)

from semlat.biasing.evidence import collect_text_evidence
from semlat.biasing.hotwords import Hotwords
from semlat.biasing.spoken_forms import normalize_text

SHORT_LIST_DISTRACTORS = 30
LONG_LIST_DISTRACTORS = 20_000
L2_PENALTY = 5.0
THRESHOLD = -0.4
SUPPORT_FEATURES = ("pair_support", "term_support", "pair_competition", "overlap_competition")


def build_example(segments: list[list[str]], hotwords: Hotwords, reference: list[str]) -> Example:
    evidence = collect_text_evidence(segments, hotwords)
    return evidence, label_candidates(evidence, reference)


def generate_examples(corpus: Corpus, rare_words: list[str]) -> Iterator[Example]:
    """Vary the sizes of the list and of the document, so that the model can weigh both."""
    generator = random.Random(0)
    full_list = Hotwords(corpus.terms)
    long_list = full_list.with_terms(generator.sample(rare_words, LONG_LIST_DISTRACTORS))
    for index, call in enumerate(corpus.training_calls):
        reference = corpus.read_reference(call)
        text = " ".join(["", *reference, ""])
        true_terms = [x for x in corpus.terms if " ".join(["", *normalize_text(x), ""]) in text]
        short_list = Hotwords(true_terms + generator.sample(corpus.terms, SHORT_LIST_DISTRACTORS))
        for rank, recogniser in enumerate(RECOGNISERS):
            segments = corpus.read_segments(recogniser, call)
            yield build_example(segments, full_list, reference)
            condition = (index + rank) % len(RECOGNISERS)
            if condition < 2:
                yield build_example(segments, (long_list, short_list)[condition], reference)
                continue
            chunks = split_chunks(segments)
            references = split_reference(reference, list(map(normalize_segments, chunks)))
            for chunk, chunk_reference in zip(chunks, references, strict=True):
                yield build_example(chunk, short_list, chunk_reference)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True)
    arguments = parser.parse_args()
    rare_words = (arguments.data / "biasing/words/all_rare_words.txt").read_text().split()
    examples = list(generate_examples(Corpus(arguments.data, arguments.work), rare_words))
    names = list(examples[0][0].features)
    model = fit_decision_model(examples, names, [*names, *SUPPORT_FEATURES], L2_PENALTY)
    save_decision_model("text", model._replace(threshold={"bias": THRESHOLD}))
    print(f"fitted on {sum(labels.sum() for _, labels in examples)} correct candidates")


if __name__ == "__main__":
    main()
