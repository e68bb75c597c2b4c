"""The tables and plots of Demetriou, Atwell and Souter, on MASC and with controls."""

import argparse
from functools import cached_property
from pathlib import Path

from egs.common.controls import (
    build_entry_length_control,
    build_frequency_control,
    shuffle_entries,
    with_filler_entries,
)
from egs.masc.local import additions, lattices, lists, plots, text
from egs.masc.local.corpus import read_masc
from egs.masc.local.lattices import SimulatedSpeech, build_paper_simulator
from egs.masc.local.measures import WordCounter

from semlat import Simulator, load_dictionary, load_lm
from semlat.evaluation.markdown import format_markdown_table

STAGES = ("text", "lists", "frequency", "trigram", "recogniser")


class Recipe:
    def __init__(self, data: Path, output_directory: Path) -> None:
        self.corpus = read_masc(data)
        self.output_directory = output_directory
        self.dictionary = load_dictionary()
        self.lm = load_lm()

    @cached_property
    def development(self) -> SimulatedSpeech:
        return SimulatedSpeech.simulate(
            self.corpus.development, build_paper_simulator(seed=0)
        ).without_scores()

    @cached_property
    def test(self) -> SimulatedSpeech:
        return SimulatedSpeech.simulate(
            self.corpus.test, build_paper_simulator(seed=1)
        ).without_scores()

    def run_text(self) -> list[str]:
        frequencies = self.lm.compute_unigram_probabilities()
        dictionary = self.dictionary
        development = text.Text.from_passages(self.corpus.development, dictionary)
        prose = text.Text.from_passages(self.corpus.long_test, dictionary)
        curves = text.measure_association_by_distance(prose, dictionary)
        plots.plot_distance(curves, self.output_directory / "distance.png")
        by_distance = zip(
            text.DISTANCES,
            *([f"{estimate:.2f}" for estimate in curve] for curve in curves.values()),
            strict=True,
        )
        return [
            f"{sum(len(passage.sentences) for passage in self.corpus.long_test):,} sentences.\n",
            text.format_association_table(prose, dictionary, list(frequencies)),
            text.format_perplexity_table(development, prose, dictionary, frequencies),
            format_markdown_table(("Words apart", *curves), by_distance),
        ]

    def run_lists(self) -> list[str]:
        rankers = {
            "Activity": self.dictionary,
            "Shuffled": shuffle_entries(self.dictionary),
            "Longest entry": build_entry_length_control(self.dictionary),
            "Frequency": build_frequency_control(self.dictionary),
            "Filled": with_filler_entries(self.dictionary),
        }
        rankings = lists.rank_lists(self.test, rankers, WordCounter(self.dictionary))
        plots.plot_error_reduction(rankings, self.output_directory / "error-reduction.png")
        plots.plot_accuracy_and_length(rankings, self.output_directory / "accuracy-and-length.png")
        plots.plot_inclusion(rankings, self.output_directory / "inclusion.png")
        tables = [
            lists.format_error_reduction_table(rankings, content) for content in (False, True)
        ]
        return [*tables, lists.format_summary_table(rankings)]

    def run_frequency(self) -> list[str]:
        model = additions.build_unigram_model(self.lm)
        test = self.test
        added = additions.evaluate_additions(
            "Frequency", model, self.development, test, self.dictionary
        )
        searches = lattices.search_by_meaning(test, self.dictionary)
        pairs = [("MDSA", "Unguided"), ("MDLASA", "Unguided"), ("MDLASA", "MDSA")]
        pairs += [("Two-way", "MDLASA"), ("MDLASA", "Longest entry"), ("MDLASA", "Shuffled")]
        pairs += [("Filled MDSA", "MDSA"), ("Filled MDLASA", "MDLASA")]
        pairs += [
            ("Filled MDLASA", f"Filled, {control}") for control in ("shuffled", "longest entry")
        ]
        unfilled = {name: counts for name, counts in searches.items() if "Filled" not in name}
        return [
            lattices.describe_lattices(test, WordCounter(self.dictionary)),
            lattices.format_genre_table(test, unfilled | {"Frequency": added["Frequency"]}),
            lattices.format_gain_table(test, searches, pairs),
            lattices.format_gain_table(test, added, additions.list_comparisons("Frequency")),
        ]

    def run_trigram(self) -> list[str]:
        return self._evaluate_with_trigram(self.development, self.test)

    def run_recogniser(self) -> list[str]:
        """Use the simulator's defaults, and keep the acoustic scores."""
        development = SimulatedSpeech.simulate(self.corpus.development, Simulator(seed=0))
        return self._evaluate_with_trigram(
            development, SimulatedSpeech.simulate(self.corpus.test, Simulator(seed=1))
        )

    def _evaluate_with_trigram(
        self, development: SimulatedSpeech, test: SimulatedSpeech
    ) -> list[str]:
        model = additions.build_trigram_model(self.lm)
        added = additions.evaluate_additions("Trigram", model, development, test, self.dictionary)
        return [
            lattices.describe_lattices(test, WordCounter(self.dictionary)),
            lattices.format_gain_table(test, added, additions.list_comparisons("Trigram")),
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the directory of masc_tagged.zip")
    parser.add_argument("--work", type=Path, default=Path("exp"), help="finished stages are reused")
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=STAGES)
    args = parser.parse_args()
    recipe = Recipe(args.data, args.work)
    args.work.mkdir(parents=True, exist_ok=True)
    for stage in args.stages:
        tables = args.work / f"{stage}.md"
        if not tables.exists():
            tables.write_text("\n".join(getattr(recipe, f"run_{stage}")()))
        print(f"## {stage}\n\n{tables.read_text()}", flush=True)


if __name__ == "__main__":
    main()
