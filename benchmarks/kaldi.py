"""Time semlat beside Kaldi on the same lattices and ARPA model, each confined to one core.

    python -m benchmarks.kaldi LATTICES --ref TEXT --documents UTT2DOC --work DIR

Kaldi's programs must be on PATH. Times are wall-clock for the whole command, start-up included,
and the best of --repeats. Neither side's one-time compilation of the model is counted.
"""

import argparse
import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import semlat
from semlat.evaluation.normalisation import Normaliser
from semlat.formats.conventions import POCKETSPHINX_WEIGHTS
from semlat.formats.symbol_tables import SymbolTable
from semlat.lattice import ACOUSTIC, WORDS

SEMLAT = [sys.executable, "-m", "semlat"]
KALDI_BEAMS = (6, 8, 10, 12)
Command = list[str | Path]


def run_piped(*commands: Command) -> tuple[float, str]:
    start_time = time.perf_counter()
    processes: list[subprocess.Popen[bytes]] = []
    for command in commands:
        feed = processes[-1].stdout if processes else subprocess.DEVNULL
        processes.append(
            subprocess.Popen(command, stdin=feed, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        )
    output, _ = processes[-1].communicate()
    if any(process.wait() for process in processes):
        raise SystemExit(f"failed: {commands}")
    return time.perf_counter() - start_time, output.decode()


def prepare_inputs(inputs: list[Path], work_directory: Path) -> int:
    """Write the ARPA model, its Kaldi form and a binary archive. Returns the number of arcs."""
    arpa = work_directory / "lm.arpa"
    words = work_directory / "words.txt"
    if not (work_directory / "G.carpa").exists():
        run_piped([*SEMLAT, "convert", "pocketsphinx", "-o", arpa])
        vocabulary = semlat.load_lm(arpa).vocabulary
        with words.open("wb") as stream:
            SymbolTable(dict(enumerate(vocabulary, 1))).write(stream)
        ids = {word: str(id) for id, word in enumerate(vocabulary, 1)}
        with arpa.open() as source, (work_directory / "ids.arpa").open("w") as id_arpa:
            for fields in (line.rstrip("\n").split("\t") for line in source):
                fields[1:2] = [
                    " ".join(ids[word] for word in ngram.split()) for ngram in fields[1:2]
                ]
                print(*fields, sep="\t", file=id_arpa)
        boundary_options = [f"--bos-symbol={ids['<s>']}", f"--eos-symbol={ids['</s>']}"]
        run_piped(
            [
                "arpa-to-const-arpa",
                *boundary_options,
                work_directory / "ids.arpa",
                work_directory / "G.carpa",
            ]
        )
    # Without times Kaldi has no strings of transition-ids to carry, which is its fastest case.
    lattices = [replace(lattice, times=None) for lattice in semlat.read_lattices(inputs)]
    semlat.write_lattices(lattices, work_directory / "lat.ark", "kaldi", words=words)
    return sum(lattice.num_arcs for lattice in lattices)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lattices", type=Path, nargs="+")
    for name in ("--ref", "--documents", "--work"):
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument("--spellings", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    work_directory = args.work
    arcs = prepare_inputs(args.lattices, work_directory)
    references = semlat.read_transcripts(args.ref)
    spelling = Normaliser().with_variants(args.spellings)
    table = SymbolTable.read(work_directory / "words.txt")
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    def report_system(name: str, *commands: Command, has_word_ids: bool = False) -> None:
        seconds, output = min(run_piped(*commands) for _ in range(args.repeats))
        hypotheses = {id: words for id, *words in map(str.split, output.splitlines())}
        if has_word_ids:
            hypotheses = {
                id: table.get_words(list(map(int, words))) for id, words in hypotheses.items()
            }
        wer = semlat.count_errors(references, hypotheses, spelling).wer
        print(f"| {name} | {seconds:.2f} | {1e7 * seconds / arcs:.1f} | {wer:.2f} |", flush=True)

    print(f"{len(references)} lattices, {arcs:,} arcs\n")
    print("| System | Seconds | ms per 10,000 arcs | WER |\n|---|---|---|---|")
    scale = POCKETSPHINX_WEIGHTS[ACOUSTIC]
    penalty = -POCKETSPHINX_WEIGHTS[WORDS]
    for beam in KALDI_BEAMS:
        report_system(
            f"Kaldi, beam {beam}",
            [
                "lattice-determinize-pruned",
                f"--acoustic-scale={scale}",
                f"--beam={beam}",
                f"ark:{work_directory}/lat.ark",
                "ark:-",
            ],
            ["lattice-lmrescore-const-arpa", "ark:-", work_directory / "G.carpa", "ark:-"],
            ["lattice-add-penalty", f"--word-ins-penalty={penalty}", "ark:-", "ark:-"],
            ["lattice-best-path", f"--acoustic-scale={scale}", "ark:-", "ark,t:-"],
            has_word_ids=True,
        )
    rescore: Command = [
        *SEMLAT,
        "rescore",
        "--lm",
        work_directory / "lm.arpa",
        "--documents",
        args.documents,
    ]
    rescore += [f"--lm-weight={1 / scale}", f"--word-penalty={penalty}"]
    archive: Command = [work_directory / "lat.ark", "--words", work_directory / "words.txt"]
    run_piped([*rescore, *archive])
    report_system("semlat, the same archive", [*rescore, *archive])
    report_system("semlat, the same archive, n-gram only", [*rescore, *archive, "--no-semantic"])
    report_system("semlat, SLF text", [*rescore, *args.lattices])


if __name__ == "__main__":
    main()
