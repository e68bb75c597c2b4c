"""Time semlat.k2 beside k2's own whole-lattice rescoring, on one core.

    .venv-k2/bin/python -m benchmarks.k2_rescoring WORK [--scores DIR --tokens FILE]

WORK is where egs.an4.run has run. Each side rescores in a process of its own, for its memory.
"""

import argparse
import multiprocessing
import re
import shutil
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import k2
import numpy as np
import sentencepiece
import torch
from egs.an4 import graphs
from torch.nn.utils.rnn import pad_sequence

SHORT_BATCH = 33
LONG_BATCH = 10
LARGE_VOCABULARY = 20_000
MAX_REPEAT_SECONDS = 2.0
SCALES = {"1 scale": [1.0], "10 scales": [x / 10 for x in range(1, 11)]}
Case = tuple[str, k2.Fsa, Any, float, list[Any]]
"""A name, a graph, its word table, an output beam, and batches of scores with their lengths."""


def measure_seconds(run: Callable[[Any], Any], batches: list[Any]) -> float:
    """Return the minimum of three runs, or of those that start within `MAX_REPEAT_SECONDS`."""
    runs: list[float] = []
    while len(runs) < 3 and sum(runs) < MAX_REPEAT_SECONDS:
        start_time = time.process_time()
        for batch in batches:
            run(batch)
        runs.append(time.process_time() - start_time)
    return min(runs)


def build_batches(scores: list[torch.Tensor], size: int) -> list[tuple[torch.Tensor, torch.Tensor]]:
    """Batch utterances of similar length together, as icefall's sampler does."""
    scores = sorted(scores, key=len, reverse=True)
    groups = (scores[start : start + size] for start in range(0, len(scores), size))
    return [
        (pad_sequence(group, batch_first=True), torch.tensor([*map(len, group)]))
        for group in groups
    ]


def decode_batch(graph: k2.Fsa, beam: float, batch: tuple[torch.Tensor, torch.Tensor]) -> k2.Fsa:
    return graphs.get_lattice(*batch, graph, beam)


def read_memory_megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure_rescoring(
    toolkit: str, work_directory: Path, stored: list[dict[str, Any]]
) -> tuple[list[float], float, float]:
    """Return seconds per list of scales, the peak memory in MB, and rescoring's part of it."""
    torch.set_num_threads(1)
    lattices = [k2.Fsa.from_dict(fields) for fields in stored]
    words = k2.SymbolTable.from_file(work_directory / "lang/words.txt")
    if toolkit == "k2":
        g = graphs.prepare_rescoring_graph(
            graphs.read_g(work_directory / "3.arpa", 3, work_directory / "lang")
        )

        def run(lattice: k2.Fsa, scales: list[float]) -> Any:
            product = graphs.intersect_whole_lattice(lattice, g)
            return [graphs.find_best_paths(product, scale) for scale in scales]
    else:
        import semlat.k2

        lm = semlat.load_lm(work_directory / "3.arpa")

        def run(lattice: k2.Fsa, scales: list[float]) -> Any:
            return semlat.k2.rescore_with_semantics(lattice, words, scales, lm=lm)

    run(k2.create_fsa_vec([lattices[0][0]]), [1.0])
    Path("/proc/self/clear_refs").write_text("5")
    before = read_memory_megabytes("VmRSS")
    times = [measure_seconds(partial(run, scales=scales), lattices) for scales in SCALES.values()]
    return times, read_memory_megabytes("VmHWM"), read_memory_megabytes("VmHWM") - before


def build_large_vocabulary_case(scores: Path, tokens: Path) -> Case:
    """An HLG of the bundled trigram's commonest words, for a model whose blank is token 0."""
    import semlat
    from semlat.grammar.model import Category, Definition, Rule

    probabilities = semlat.load_lm().compute_unigram_probabilities()
    word = Category("Word")
    text = Category("Text")
    common = sorted(probabilities, key=probabilities.__getitem__, reverse=True)[:LARGE_VOCABULARY]
    rules = [Rule(word, (entry,), probabilities[entry]) for entry in common]
    rules += [Rule(text, (), 1.0), Rule(text, (text, word), 1.0)]
    with tempfile.TemporaryDirectory() as lang:
        Path(lang, "words.txt").write_text(
            "".join(f"{entry} {index}\n" for index, entry in enumerate(["<eps>", *common]))
        )
        shutil.copy(tokens, Path(lang, "tokens.txt"))
        semlat.compile_grammar(
            semlat.Grammar(Definition(text, rules, normalised=False)), lang, f"{lang}/HLG.pt"
        )
        hlg = k2.Fsa.from_dict(torch.load(f"{lang}/HLG.pt"))
        words = k2.SymbolTable.from_file(f"{lang}/words.txt")
    arrays = [
        torch.from_numpy(np.load(path)).log_softmax(1) for path in sorted(scores.glob("*.npy"))
    ]
    return "large HLG", hlg, words, 8, build_batches(arrays, LONG_BATCH)


def main() -> None:
    import semlat.k2
    from semlat.k2.from_fsa import Batch

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--scores", type=Path, help=".npy logits, for a large vocabulary")
    parser.add_argument("--tokens", type=Path)
    args = parser.parse_args()
    work_directory = args.work
    torch.set_num_threads(1)
    scores, frames = torch.load(work_directory / "test-scores.pt")
    batches = build_batches(
        [matrix[:count] for matrix, count in zip(scores, frames, strict=True)], SHORT_BATCH
    )
    words = k2.SymbolTable.from_file(work_directory / "lang/words.txt")
    grammar = semlat.load_grammar(work_directory / "an4.fcfg")
    pieces = sentencepiece.SentencePieceProcessor(model_file=str(work_directory / "lang/bpe.model"))
    hlg = graphs.make_hlg(
        graphs.read_g(work_directory / "1.arpa", 1, work_directory / "lang"),
        work_directory / "lang",
    )

    cases: list[Case] = [("HLG", hlg, words, beam, batches) for beam in (8, 12)]
    cases.append(("H", k2.ctc_topo(len(pieces) - 1), pieces, 8, batches))
    cases += [build_large_vocabulary_case(args.scores, args.tokens)] if args.scores else []

    for name, graph, table, beam, batches in cases:
        decode = partial(decode_batch, graph, beam)
        lattices = [decode(batch) for batch in batches]
        decoding_seconds = measure_seconds(decode, batches)
        arcs = sum(lattice.num_arcs for lattice in lattices)
        print(f"\n{name}, beam {beam}: {arcs:,} arcs, made in {decoding_seconds:.2f} s")
        operations: dict[str, Callable[[k2.Fsa, Any], Any]] = {
            "conversion": Batch,
            "add_semantic_scores": lambda lattice, table: semlat.k2.add_semantic_scores(
                lattice, table, documents=[0] * lattice.shape[0]
            ),
            "constrain": lambda lattice, table: semlat.k2.constrain(lattice, table, grammar),
            "n_best of 20": lambda lattice, table: semlat.k2.n_best(lattice, table, 20),
        }
        if name.startswith("large"):  # its speech is not AN4's
            del operations["constrain"]
        for operation, run in operations.items():
            run(lattices[0], table)
            elapsed = measure_seconds(lambda lattice: run(lattice, table), lattices)  # noqa: B023
            print(
                f"  {operation}: {elapsed:.3f} s, {100 * elapsed / decoding_seconds:.0f}% of that"
            )
        for toolkit in ("k2", "semlat") if name == "HLG" else ():
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                times, peak, added = pool.apply(
                    measure_rescoring,
                    (toolkit, work_directory, [lattice.as_dict() for lattice in lattices]),
                )
            timings = ", ".join(
                f"{label} {seconds:.2f} s" for label, seconds in zip(SCALES, times, strict=True)
            )
            print(f"  {toolkit}: {timings}; peak {peak:.0f} MB, {added:.0f} added")


if __name__ == "__main__":
    main()
