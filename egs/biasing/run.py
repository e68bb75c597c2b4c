"""Measure B-WER and U-WER with lists of several sizes, and with a document's own terms."""

import time
from collections.abc import Callable, Mapping
from functools import partial

from egs.biasing.corpus import Benchmark, Utterance, build_parser
from egs.biasing.scoring import count_errors, print_comparison, print_headings

from semlat.biasing.hotwords import Hotwords
from semlat.biasing.scorer import HotwordScorer
from semlat.evaluation.hotword_metrics import HotwordCounts
from semlat.lattice import Lattice, Result


def apply_lists(
    benchmark: Benchmark,
    lattices: Mapping[str, Lattice],
    get_list: Callable[[Utterance], Hotwords],
    use_emissions: bool = True,
) -> tuple[HotwordCounts, float]:
    """Return the errors, and the CPU seconds spent, without compiling the lists."""
    scorer = HotwordScorer(speller=benchmark.cache.speller)
    corrected = {}
    seconds = 0.0
    for index, utterance in enumerate(benchmark.utterances):
        scorer.hotwords = get_list(utterance)
        emissions = {utterance.id: utterance.emissions} if use_emissions else None
        start_time = time.process_time()
        (correction,) = scorer.correct_document([lattices[utterance.id]], emissions)
        seconds += (time.process_time() - start_time) * (index > 0)  # the first call loads kernels
        corrected[utterance.id] = correction.lattice
    return count_lattice_errors(benchmark, corrected), seconds


def count_lattice_errors(benchmark: Benchmark, lattices: Mapping[str, Lattice]) -> HotwordCounts:
    return count_errors(
        benchmark, {id: Result.from_best_path(x).text for id, x in lattices.items()}
    )


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--subset", default="test-clean")
    parser.add_argument("--stride", type=int, default=1, help="take every nth utterance")
    arguments = parser.parse_args()
    benchmark = Benchmark(arguments, arguments.subset, arguments.stride)
    lattices = benchmark.decode()
    baseline = count_lattice_errors(benchmark, lattices)
    print(f"{arguments.subset}, {arguments.model}, {len(lattices)} utterances\n")
    print_headings("List")
    print_comparison("none", baseline, baseline, 0)

    def compile_list(
        draw: Callable[[Utterance, int], list[str]], count: int, x: Utterance
    ) -> Hotwords:
        return Hotwords(draw(x, count))

    long_list = Hotwords(benchmark.draw_shared_list(benchmark.utterances, 100_000))
    conditions: dict[str, Callable[[Utterance], Hotwords]] = {
        "100 distractors": partial(compile_list, benchmark.draw_list, 100),
        "2,000 distractors": partial(compile_list, benchmark.draw_list, 2000),
        "100,000 distractors": lambda _: long_list,
        "500 two-word distractors": partial(compile_list, benchmark.draw_phrase_list, 500),
        "100, no true term": partial(compile_list, benchmark.draw_false_list, 100),
        "2,000, no true term": partial(compile_list, benchmark.draw_false_list, 2000),
    }
    for name, get_list in conditions.items():
        print_comparison(name, baseline, *apply_lists(benchmark, lattices, get_list))
    result = apply_lists(benchmark, lattices, conditions["100 distractors"], use_emissions=False)
    print_comparison("100, on the lattice alone", baseline, *result)
    if len(benchmark.group_by_document()) < len(benchmark.utterances):
        for name, use_terms in (("the cache alone", False), ("the document's own terms", True)):
            counts = count_lattice_errors(benchmark, benchmark.decode(True, use_terms))
            print_comparison(f"none, in documents: {name}", baseline, counts, 0)


if __name__ == "__main__":
    main()
