"""Fit and measure the decision on lattices and N-best lists, which have no emissions.

It is fitted on PocketSphinx's lattices of six speakers and the five-best lists of a quarter of
test-other's speakers, and measured on six other speakers' lattices and another quarter's lists.
"""

import argparse
import random
import tarfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from egs.common.hotword_training import (
    Example,
    fit_decision_model,
    label_candidates,
    print_row,
    save_decision_model,
)

import semlat
from semlat.biasing.first_pass import FirstPass
from semlat.biasing.hotwords import Hotwords
from semlat.biasing.lattice_evidence import split_by_evidence
from semlat.biasing.scorer import HotwordScorer
from semlat.biasing.spoken_forms import normalize_text
from semlat.evaluation.hotword_metrics import HotwordCounts, count_hotword_errors
from semlat.evaluation.wer import paired_gain
from semlat.lattice import Lattice, Result
from semlat.lattice.paths import extract_path

FEATURES = (
    "text_log_odds",
    "old_error_logprob",
    "new_is_in_lattice",
    "new_log_posterior",
    "list_size",
    "old_is_not_in_dictionary",
    "old_is_listed",
)
THRESHOLD = {"bias": 0.0, "old_is_nonword": -1.0}
CONDITIONS = ((100, True), (2000, True), (2000, False))
"""The number of distractors, and whether the chapter's rare words are listed too."""


class LatticeSet:
    """Rescored lattices by chapter, with one list for each chapter."""

    def __init__(self, arguments: argparse.Namespace, source: str, part: str) -> None:
        words_directory = arguments.data / "biasing" / "words"
        self._all_rare_words = (words_directory / "all_rare_words.txt").read_text().split()
        common_words = set((words_directory / "common_words_5k.txt").read_text().split())
        directory = arguments.data / "librispeech" / "nbest-test-other"
        if source == "PocketSphinx":
            directory = arguments.work / part
            if not directory.exists():
                with tarfile.open(
                    arguments.data / f"librispeech/lattices-{part}.tar.xz"
                ) as archive:
                    archive.extractall(arguments.work, filter="data")
        transcripts = semlat.read_transcripts(directory / "text")
        speakers = sorted({utterance_id.split("-")[0] for utterance_id in transcripts})
        if source != "PocketSphinx":
            speakers = speakers[part == "test" :: 4]
        paths = sorted([*directory.glob("*.slf"), *directory.glob("*.jsonl")])
        lattices = (x for x in semlat.read_lattices(paths) if x.id.split("-")[0] in speakers)
        self.chapters: dict[str, list[Lattice]] = defaultdict(list)
        self.references: dict[str, list[str]] = {}
        for lattice in semlat.Rescorer().score(lattices):
            self.chapters[lattice.id.rsplit("-", 1)[0]].append(lattice)
            self.references[lattice.id] = normalize_text(" ".join(transcripts[lattice.id]))
        self.rare_words = {x: set(words) - common_words for x, words in self.references.items()}

    def draw_list(self, chapter: str, distractor_count: int, has_true_terms: bool) -> Hotwords:
        true_terms = {word for x in self.chapters[chapter] for word in self.rare_words[x.id]}
        distractors = set(random.Random(chapter).sample(self._all_rare_words, distractor_count))
        return Hotwords(
            sorted(distractors | true_terms if has_true_terms else distractors - true_terms)
        )

    def generate_examples(self) -> Iterator[Example]:
        for chapter, lattices in self.chapters.items():
            first_passes = list(map(FirstPass, lattices))
            reference = [word for lattice in lattices for word in self.references[lattice.id]]
            for condition in CONDITIONS:
                for kind, evidence in split_by_evidence(
                    first_passes, self.draw_list(chapter, *condition)
                ):
                    if kind == "lattice":
                        yield evidence, label_candidates(evidence, reference)

    def report(self, source: str) -> None:
        """Compare with the first pass, and with the text decision on the best path alone."""
        baseline = self._count_errors([x for lattices in self.chapters.values() for x in lattices])
        print_row(
            source, "none", "", f"{baseline.biased.wer:.1f}", "", f"{baseline.unbiased.wer:.2f}", ""
        )
        for distractor_count, has_true_terms in CONDITIONS:
            for evidence in ("lattice", "text"):
                corrected = []
                for chapter, lattices in self.chapters.items():
                    if evidence == "text":
                        lattices = [
                            extract_path(x, Result.from_best_path(x).path) for x in lattices
                        ]
                    hotwords = self.draw_list(chapter, distractor_count, has_true_terms)
                    corrected += HotwordScorer(hotwords).score_arcs(lattices)
                counts = self._count_errors(corrected)
                print_row(
                    source,
                    f"{distractor_count:,}" + ("" if has_true_terms else ", no true term"),
                    evidence,
                    f"{counts.biased.wer:.1f}",
                    paired_gain(baseline.biased, counts.biased),
                    f"{counts.unbiased.wer:.2f}",
                    paired_gain(baseline.unbiased, counts.unbiased),
                )

    def _count_errors(self, lattices: list[Lattice]) -> HotwordCounts:
        hypotheses = {x.id: normalize_text(Result.from_best_path(x).text) for x in lattices}
        return count_hotword_errors(self.references, hypotheses, self.rare_words, spelling=str)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--fit", action="store_true", help="replace the bundled model first")
    arguments = parser.parse_args()
    sources = ("PocketSphinx", "five-best")
    if arguments.fit:
        sets = (LatticeSet(arguments, source, "tune") for source in sources)
        examples = [example for lattices in sets for example in lattices.generate_examples()]
        model = fit_decision_model(examples, FEATURES, ("first_stage", "overlap_competition"), 1.0)
        save_decision_model("lattice", model._replace(threshold=THRESHOLD))
    print_row(
        "Input", "Distractors", "Evidence", "B-WER", "B-errors avoided", "U-WER", "U-errors avoided"
    )
    print_row(*["---"] * 7)
    for source in sources:
        LatticeSet(arguments, source, "test").report(source)


if __name__ == "__main__":
    main()
