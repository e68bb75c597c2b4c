"""Fit the decisions on frame evidence, on dev-other, and replace the bundled models.

Run egs.earnings21.train first: these models have the text model's log odds as a feature.
"""

from collections.abc import Iterable, Iterator

from egs.biasing.corpus import Benchmark, Utterance, build_parser
from egs.common.emissions import PARAKEET, WAV2VEC2
from egs.common.hotword_training import (
    find_harmful_candidates,
    fit_decision_model,
    fit_threshold,
    label_candidates,
    save_decision_model,
)

from semlat.biasing.decision import add_text_log_odds
from semlat.biasing.document_terms import DocumentTerms
from semlat.biasing.evidence import Evidence, collect_frame_evidence
from semlat.biasing.first_pass import FirstPass
from semlat.biasing.frame_evidence import TokenInventory
from semlat.biasing.hotwords import Hotwords
from semlat.biasing.vocabulary import load_vocabulary

STRIDES = {PARAKEET: 1, WAV2VEC2: 2}
DOCUMENT_FEATURES = ("frame_log_odds", "old_expected_count", "new_expected_count")
SECOND_STAGE_FEATURES = ("first_stage", "overlap_competition")
THRESHOLD_FEATURES = ("old_is_nonword", "old_is_not_in_dictionary", "old_is_listed")
L2_PENALTY = 5.0
FRAME_MARGIN = -0.7
NAME_LOGPROB = -15.0

_Examples = Iterable[tuple[Evidence, list[str]]]
"""An utterance's candidates, and its reference."""


def collect_evidence(
    utterance: Utterance, first_pass: FirstPass, hotwords: Hotwords, inventory: TokenInventory
) -> Evidence:
    frames = first_pass.locate_frames(utterance.emissions)
    scores = utterance.emissions.scores
    return collect_frame_evidence(first_pass.words, hotwords, inventory, scores, frames)


def generate_lists(benchmark: Benchmark) -> Iterator[tuple[Utterance, Hotwords]]:
    """Yield the benchmark's lists, and lists that miss some or all of the rare words."""
    long_list = Hotwords(benchmark.draw_shared_list(benchmark.utterances, 100_000))
    long_false_list = Hotwords(benchmark.draw_shared_false_list(20_000))
    vocabulary = load_vocabulary()
    for document in benchmark.group_by_document():
        terms = benchmark.draw_shared_list(document, 500)
        names = Hotwords(
            x.removesuffix("'s") for x in terms if vocabulary.get_logprob(x) < NAME_LOGPROB
        )
        for utterance in document:
            lists = [benchmark.draw_list(utterance, count) for count in (100, 2000)]
            lists += [benchmark.draw_false_list(utterance, count) for count in (100, 2000)]
            lists.append(benchmark.draw_phrase_list(utterance, 500))
            for hotwords in (*map(Hotwords, lists), names, long_list, long_false_list):
                yield utterance, hotwords


def generate_list_examples(benchmark: Benchmark) -> _Examples:
    inventory = TokenInventory(benchmark.cache.speller)
    first_passes = {id: FirstPass(lattice) for id, lattice in benchmark.decode().items()}
    for utterance, hotwords in generate_lists(benchmark):
        evidence = collect_evidence(utterance, first_passes[utterance.id], hotwords, inventory)
        yield add_text_log_odds(evidence), utterance.reference


def generate_document_examples(benchmark: Benchmark) -> _Examples:
    inventory = TokenInventory(benchmark.cache.speller)
    lattices = benchmark.decode(use_documents=True, use_document_terms=False)
    for document in benchmark.group_by_document():
        first_passes = [FirstPass(lattices[utterance.id]) for utterance in document]
        terms = DocumentTerms(first_passes)
        for utterance, first_pass in zip(document, first_passes, strict=True):
            evidence = collect_evidence(utterance, first_pass, terms.hotwords, inventory)
            yield terms.add_features(evidence), utterance.reference


def fit_model(kind: str, pairs: _Examples, names: Iterable[str] | None) -> None:
    """Fit on the features in `names`, or on all, and replace the bundled model.

    Terms that nobody listed keep the threshold at even odds.
    """
    examples = []
    is_harmful = []
    for evidence, reference in pairs:
        examples.append((evidence, label_candidates(evidence, reference)))
        is_harmful.append(find_harmful_candidates(evidence, reference))
    names = list(names or examples[0][0].features)
    model = fit_decision_model(examples, names, SECOND_STAGE_FEATURES, L2_PENALTY)
    if kind == "frames":
        model = fit_threshold(model, examples, is_harmful, THRESHOLD_FEATURES, FRAME_MARGIN)
    save_decision_model(kind, model)
    print(f"{kind}: {sum(labels.sum() for _, labels in examples)} correct candidates")


def main() -> None:
    arguments = build_parser(__doc__).parse_args()
    benchmarks = [Benchmark(arguments, "dev-other", x, model) for model, x in STRIDES.items()]
    pairs = (pair for benchmark in benchmarks for pair in generate_list_examples(benchmark))
    fit_model("frames", pairs, None)
    pairs = (pair for benchmark in benchmarks for pair in generate_document_examples(benchmark))
    fit_model("document", pairs, DOCUMENT_FEATURES)


if __name__ == "__main__":
    main()
