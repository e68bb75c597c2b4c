"""Time the semantic pass beside a neural LM, on one core.

python -m benchmarks.neural LATTICES --documents UTT2DOC [--neural-lm MODEL]
"""

import argparse
import os
import time
from pathlib import Path

import semlat
from semlat.lattice import n_best

NEURAL_SAMPLE_STRIDE = 10


def report_passes(
    lattices: list[semlat.Lattice], documents: dict[str, str], model: str | None
) -> None:
    expanded = list(semlat.Rescorer(semantic=False).score(lattices))
    rescorer = semlat.Rescorer()
    rescorer(expanded[0])
    start_time = time.perf_counter()
    for _ in rescorer.rescore(expanded, documents):
        pass
    semantic = (time.perf_counter() - start_time) / len(expanded)
    print(f"semantic pass: {1e3 * semantic:.2f} ms an utterance")
    if model:
        from semlat.lm.neural import NeuralScorer

        scorer = NeuralScorer(model, history_tokens=0, device="cpu")
        lists = [
            [lattice.words(path) for path in n_best(lattice, 20)]
            for lattice in expanded[::NEURAL_SAMPLE_STRIDE]
        ]
        start_time = time.perf_counter()
        for hypotheses in lists:
            scorer.score_paths(hypotheses, "")
        neural = (time.perf_counter() - start_time) / len(lists)
        print(
            f"{model} on 20-best lists: {1e3 * neural:.0f} ms, {neural / semantic:.0f} times that"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lattices", type=Path, nargs="+")
    parser.add_argument("--documents", type=Path, required=True)
    parser.add_argument("--neural-lm")
    args = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    lattices = list(semlat.read_lattices(args.lattices))
    documents = semlat.read_documents(args.documents)
    report_passes(lattices, documents, args.neural_lm)


if __name__ == "__main__":
    main()
