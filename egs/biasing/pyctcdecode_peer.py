"""Decode the same emissions with pyctcdecode's hotwords, at several weights, without an LM."""

import time

from egs.biasing.corpus import Benchmark, build_parser
from egs.biasing.run import count_lattice_errors
from egs.biasing.scoring import count_errors, print_comparison, print_headings
from pyctcdecode import build_ctcdecoder


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--subset", default="test-clean")
    parser.add_argument("--weights", type=float, nargs="+", default=[5, 10, 20])
    parser.add_argument("--distractors", type=int, nargs="+", default=[100])
    parser.add_argument("--stride", type=int, default=1, help="take every nth utterance")
    arguments = parser.parse_args()
    benchmark = Benchmark(arguments, arguments.subset, arguments.stride)
    labels = list(benchmark.cache.speller.tokens)
    labels[benchmark.cache.speller.blank] = ""
    decoder = build_ctcdecoder(labels)
    baseline = count_lattice_errors(benchmark, benchmark.decode())
    print_headings("List")
    for distractor_count in arguments.distractors:
        for weight in arguments.weights:
            texts = {}
            start_time = time.process_time()
            for utterance in benchmark.utterances:
                hotwords = benchmark.draw_list(utterance, distractor_count)
                scores = utterance.emissions.scores
                texts[utterance.id] = decoder.decode(
                    scores, hotwords=hotwords, hotword_weight=weight
                )
            seconds = time.process_time() - start_time
            name = f"{distractor_count:,} distractors, weight {weight:g}"
            print_comparison(name, baseline, count_errors(benchmark, texts), seconds)


if __name__ == "__main__":
    main()
