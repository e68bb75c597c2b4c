"""Learn a grammar from the Snips queries, and recognise simulated speech with it."""

import argparse
import functools
import logging
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from egs.common.comparison import Dataset
from egs.common.whole_system import evaluate_whole_system, format_whole_system_table
from egs.snips.local import accuracy, corpus, models, rejection, speed
from egs.snips.local.accuracy import SimulatedSpeech

import semlat
from semlat.files import open_output
from semlat.formats.arpa import write_arpa
from semlat.lattice.symbols import normalize_word

ERROR_RATES = (0.1, 0.2, 0.3)
STAGES = ("accuracy", "rejection", "targets", "speed", "search", "growth", "lattices", "full")
FULL_TEST_STRIDE = 4
"""Of the full test set every fourth sentence is decoded, since large grammars are slow."""
GUIDANCE_UTTERANCE_COUNT = 20
"""Utterances for the table of expansions, since the unguided search is slow."""


def run_stages(stages: list[str], snips: Path, work_directory: Path) -> Iterator[str]:
    simulator = semlat.Simulator(error_rate=0.2)
    read = functools.partial(corpus.read_snips, snips, work_directory, simulator.pronunciations)
    training = read("train")
    paper = corpus.build_paper_setting(training)
    development = SimulatedSpeech.simulate(paper.development, simulator)
    test = SimulatedSpeech.simulate(paper.test, simulator)
    grammar = models.learn_grammar(paper)

    if {"accuracy", "full"} & set(stages):
        systems = accuracy.tune_systems(paper, development, work_directory / "tuning.json")
        open_systems = {name: systems[name] for name in ("bigram", "grammar")}
    if "accuracy" in stages:
        tests = {
            f"{rate:.0%}": SimulatedSpeech.simulate(paper.test, simulator.with_error_rate(rate))
            for rate in ERROR_RATES
        }
        yield accuracy.format_error_table(paper, systems, tests)
        yield accuracy.format_error_table(
            paper.with_open_vocabulary(), open_systems, {"20%, open vocabulary": test}
        )
    if "rejection" in stages:
        yield rejection.format_acceptance_table(paper)
        yield rejection.format_acceptance_table(paper.with_open_vocabulary())
    if "targets" in stages:
        yield accuracy.format_target_table(grammar, test)
    if "speed" in stages:
        yield speed.format_speed_table(test.build_recogniser(grammar, rejects=True), test)
    if "search" in stages:
        recogniser = test.build_recogniser(grammar)
        yield speed.format_guidance_table(
            recogniser, SimulatedSpeech.simulate(paper.test[:GUIDANCE_UTTERANCE_COUNT], simulator)
        )
    if "growth" in stages:
        curves = speed.measure_growth(
            paper, replace(test, observed_phones=test.observed_phones[:100])
        )
        speed.plot_growth(curves, work_directory / "growth.png")
        yield f"{curves}\n"
    if "lattices" in stages:
        yield evaluate_lattices(paper, semlat.Grammar(grammar), work_directory)
    if "full" in stages:
        start_time = time.process_time()
        semlat.learn(read("train")).save(work_directory / "snips.fcfg")
        seconds = time.process_time() - start_time
        yield f"Learning from {len(training):,} sentences: {seconds:.1f} s\n"
        full = corpus.build_full_setting(training, read("validate"))
        unseen = SimulatedSpeech.simulate(full.test[::FULL_TEST_STRIDE], simulator)
        yield accuracy.format_error_table(
            full, systems, {f"20%, {len(unseen.observed_phones)} sentences": unseen}
        )
        yield accuracy.format_error_table(
            full.with_open_vocabulary(), open_systems, {"20%, open vocabulary": unseen}
        )


def evaluate_lattices(paper: corpus.Setting, grammar: semlat.Grammar, work_directory: Path) -> str:
    with open_output(work_directory / "3.arpa") as stream:
        write_arpa(models.estimate_word_ngrams(paper, 3, "in sentences", 0.75), stream)
    lm = semlat.load_lm(work_directory / "3.arpa")
    targets: dict[str, str] = {}
    datasets = []
    simulator = semlat.Simulator(error_rate=0.2, frequencies=lm.compute_unigram_probabilities())
    for part, examples in (("dev", paper.development), ("test", paper.test)):
        utterances = [
            simulator(example.words, f"{part}-{index}", index)
            for index, example in enumerate(examples)
        ]
        targets |= {
            utterance.id: example.tag
            for utterance, example in zip(utterances, examples, strict=True)
        }
        datasets.append(
            Dataset(
                [utterance.lattice for utterance in utterances],
                {utterance.id: utterance.words for utterance in utterances},
                None,
                normalize_word,
            )
        )
    errors = evaluate_whole_system(
        lm, grammar, targets, datasets[0], datasets[1], semlat.Weights.of(1.0, 0.0)
    )
    return (
        format_whole_system_table(errors)
        + f"\nOracle: {datasets[1].count_oracle_errors().wer:.2f}\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="has snips")
    parser.add_argument("--work", type=Path, default=Path("exp"))
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=list(STAGES))
    args = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    args.work.mkdir(parents=True, exist_ok=True)
    for table in run_stages(args.stages, args.data / "snips", args.work):
        print(table, flush=True)


if __name__ == "__main__":
    main()
