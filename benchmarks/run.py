"""Time every feature through every interface, and then semlat beside each of its peers.

    python -m benchmarks.run --data DATA --work exp/benchmarks --k2-python .venv-k2/bin/python

Linux only. A part whose peer is missing is skipped with a message.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.features import report_features
from benchmarks.measuring import BENCHMARK_DIRECTORY, measure_command
from benchmarks.scaling import report_scaling, report_start_up

MODEL = "openai-community/gpt2"


def list_comparisons(args: argparse.Namespace) -> dict[str, tuple[str | None, str]]:
    """Each part's interpreter, or None if something is missing, and its arguments in `large`."""
    python = sys.executable
    spellings = shlex.quote(str(BENCHMARK_DIRECTORY.parent / "egs/librispeech/spellings.txt"))
    data = shlex.quote(str(args.data))
    prose = "lattices --documents utt2doc"
    orders = "order-scores/*.npy --tokens tokens.txt --grammar coffee.fcfg"
    genlm = f"--genlm-python {shlex.quote(args.genlm_python)}" if args.genlm_python else ""
    return {
        "kaldi": (
            shutil.which("lattice-copy") and python,
            f"{prose} --ref text --work ../kaldi --spellings {spellings}",
        ),
        "neural": (python, f"{prose} --neural-lm {MODEL}"),
        "parsers": (shutil.which("perl") and python, f"{data}/grammars {genlm}"),
        "ctc": (args.k2_python, orders),
        "transcriber": (
            args.pyctcdecode_python and python,
            f"prose-scores --tokens tokens.txt --text {data}/librispeech/test-other/text"
            f" --arpa ../lm.arpa --peer {shlex.quote(args.pyctcdecode_python or '')}",
        ),
        "k2_rescoring": (
            args.an4 and args.k2_python,
            f"{shlex.quote(str(args.an4))} --scores prose-scores --tokens tokens.txt",
        ),
        "grammar_sizes": (python, f"commandtalk.cfg {orders}"),
        "activity": (python, f"--data {data}/masc"),
        "growth": (python, ""),
        "report_page": (shutil.which("chromedriver") and python, f"{prose} --ref text"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=os.path.abspath, required=True)
    parser.add_argument("--work", type=os.path.abspath, required=True)
    for name in ("--k2-python", "--genlm-python", "--pyctcdecode-python"):
        parser.add_argument(name, type=os.path.abspath, help="an environment that has it")
    parser.add_argument("--an4", type=os.path.abspath, help="where egs.an4.run has run")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", default=[], help="parts, or features by name")
    args = parser.parse_args()
    work_directory = Path(args.work)
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

    marker_path = work_directory / "large" / f"seed-{args.seed}"
    if not marker_path.exists():
        command = [
            sys.executable,
            "-m",
            "benchmarks.inputs",
            args.data,
            work_directory,
            str(args.seed),
        ]
        subprocess.run(command, cwd=BENCHMARK_DIRECTORY.parent, check=True)
        marker_path.touch()
    parts = {"start-up", "scaling", "features", *list_comparisons(args)}
    features = set(args.only) - parts

    def start_part(part: str) -> bool:
        """Return whether `part` is selected, and print its heading if so."""
        is_selected = not args.only or part in args.only or (part == "features" and bool(features))
        if is_selected:
            print(f"\n## {part}\n", flush=True)
        return is_selected

    if start_part("start-up"):
        report_start_up()
    if start_part("features"):
        report_features(work_directory, args.k2_python, features)
    if start_part("scaling"):
        report_scaling(work_directory / "large")
    for part, (python, arguments) in list_comparisons(args).items():
        if start_part(part):
            script = shlex.join([python or "", "-m", f"benchmarks.{part}"])
            print(
                measure_command(f"{script} {arguments}", work_directory / "large").output
                if python
                else "no peer"
            )


if __name__ == "__main__":
    main()
