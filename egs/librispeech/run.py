"""Tune each system on six LibriSpeech speakers, and compare them on six others."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from egs.common.comparison import Dataset, format_gain_table, tune_and_test
from egs.common.controls import shuffle_entries
from egs.librispeech.prepare import prepare_lattices

from semlat import (
    ActivityScorer,
    Rescorer,
    SemanticScorer,
    load_dictionary,
    read_lattices,
    read_transcripts,
)
from semlat.evaluation.normalisation import Normaliser

MEANING = ("topic", "association")
DICTIONARY = (*MEANING, "selection", "usage", "register")
SHORT_UTTERANCE_WORDS = 5


def build_column_rescorer(*columns: str) -> Rescorer:
    return Rescorer(semantic=SemanticScorer(columns=columns))


def build_shuffled_rescorer(columns: tuple[str, ...]) -> Rescorer:
    control = SemanticScorer(shuffle_entries(load_dictionary()), columns=columns)
    return Rescorer(semantic=SemanticScorer(columns=["cache"]), sources=[control])


def build_neural_rescorer(model: str, semantic: bool, n: int) -> Rescorer:
    from semlat.lm.neural import NeuralScorer

    return Rescorer(semantic=semantic, sources=[NeuralScorer(model)], n=n)


SYSTEMS: dict[str, Callable[[], Rescorer]] = {
    "Baseline": partial(Rescorer, semantic=False),
    "Frequency only": partial(build_column_rescorer, "frequency"),
    "The paper's formula": lambda: Rescorer(semantic=False, sources=[ActivityScorer()], n=100),
    "Cache only": partial(build_column_rescorer, "cache"),
    "Dictionary only": partial(build_column_rescorer, *DICTIONARY),
    "Everything": Rescorer,
}
ADDED_TO_CACHE: dict[str, Callable[[], Rescorer]] = {
    "Cache, frequency": partial(build_column_rescorer, "cache", "frequency"),
    "Cache, shuffled dictionary": partial(build_shuffled_rescorer, DICTIONARY),
    "Cache, topic, association": partial(build_column_rescorer, "cache", *MEANING),
    "Cache, selection, usage, register": partial(build_column_rescorer, "cache", *DICTIONARY[2:]),
    "Cache, dictionary": partial(build_column_rescorer, "cache", *DICTIONARY),
}


def format_default_weights_table(datasets: dict[str, Dataset]) -> str:
    systems, pairs = {}, []
    for name, data in datasets.items():
        baseline = f"no meaning: {name}"
        systems[name] = data.evaluate(Rescorer(semantic=True))
        systems[baseline] = data.evaluate(Rescorer(semantic=False))
        pairs.append((name, baseline))
    return format_gain_table(systems, pairs)


def select_short_utterances(data: Dataset) -> Dataset:
    short = {
        id: words for id, words in data.references.items() if len(words) < SHORT_UTTERANCE_WORDS
    }
    return replace(
        data,
        references=short,
        documents=None,
        lattices=[lattice for lattice in data.lattices if lattice.id in short],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="LibriSpeech's top directory")
    parser.add_argument("--work", type=Path, default=Path("exp"))
    parser.add_argument("--neural-lm", help="such as openai-community/gpt2")
    parser.add_argument("--nbest", type=int, nargs="+", default=[20], help="for the neural LM")
    args = parser.parse_args()
    prepare_lattices(args.data, args.work)
    spelling = Normaliser().with_variants(Path(__file__).with_name("spellings.txt"))
    development, test = (Dataset.read(args.work / part, spelling) for part in ("tune", "test"))

    systems = dict(SYSTEMS)
    pairs = [(name, "Cache only") for name in ADDED_TO_CACHE]
    for n in args.nbest if args.neural_lm else ():
        neural_name = f"Neural LM, {n}-best"
        combined_name = f"Everything, neural LM, {n}-best"
        systems[combined_name] = partial(build_neural_rescorer, args.neural_lm, True, n)
        systems[neural_name] = partial(build_neural_rescorer, args.neural_lm, False, n)
        pairs += [("Everything", neural_name), (combined_name, neural_name)]
    results = {
        name: tune_and_test(name, build, development, test, args.work)
        for name, build in (systems | ADDED_TO_CACHE).items()
    }
    results["The decoder's own"] = test.score_hypotheses(
        read_transcripts(args.work / "test/decoder.hyp")
    )
    results["Oracle"] = test.count_oracle_errors()
    print(
        format_gain_table(
            results, [(name, "Baseline") for name in ("The decoder's own", *systems, "Oracle")]
        )
    )
    print(format_gain_table(results, pairs))

    datasets = {"Documents": test, "Single utterances": replace(test, documents=None)}
    if (lists := args.data / "nbest-test-other").exists():
        references = read_transcripts(lists / "text")
        chapters = {id: id.rpartition("-")[0] for id in references}
        five_best = Dataset(list(read_lattices(lists)), references, chapters, spelling)
        datasets |= {
            "Five-best, documents": five_best,
            "Five-best, single": replace(five_best, documents=None),
        }
        datasets["Five-best, under five words"] = select_short_utterances(five_best)
    print(format_default_weights_table(datasets))


if __name__ == "__main__":
    main()
