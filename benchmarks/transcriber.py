"""Time open-vocabulary decoding beside pyctcdecode, with the same scores and ARPA model.

    python -m benchmarks.transcriber SCORES --tokens T --text TEXT --arpa LM --peer PYTHON

SCORES is a directory of .npy logits. pyctcdecode gets its best weights for those very utterances.
"""

import argparse
import itertools
import json
import subprocess
import time
from pathlib import Path

import numpy as np

import semlat
from semlat.evaluation.wer import ErrorCounts

GRID = list(itertools.product((0.1, 0.25, 0.5), (0.5, 1.0, 2.0)))
TUNING_WIDTH = 10
WIDTHS = (100, 10)
REPEATS = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scores", type=Path)
    for name in ("--tokens", "--text", "--arpa", "--peer"):
        parser.add_argument(name, required=True)
    args = parser.parse_args()
    references = semlat.read_transcripts(args.text)
    test = [path for path in sorted(args.scores.glob("*.npy")) if path.stem in references]

    def score_texts(files: list[Path], texts: list[str]) -> ErrorCounts:
        hypotheses = {file.stem: text.split() for file, text in zip(files, texts, strict=True)}
        return semlat.count_errors({id: references[id] for id in hypotheses}, hypotheses)

    systems = {}
    speller = semlat.Speller.read(args.tokens)
    for name, lm in (("semlat", semlat.load_lm(args.arpa)), ("semlat, no LM", None)):
        transcriber = semlat.Transcriber(speller, lm)
        scores = [np.load(file) for file in test]
        runs = []
        for _ in range(REPEATS):
            start_time = time.process_time()
            texts = [semlat.Result.from_best_path(transcriber(logits)).text for logits in scores]
            runs.append(time.process_time() - start_time)
        systems[name] = min(runs), score_texts(test, texts)

    command = [
        args.peer,
        Path(__file__).parent / "peers/pyctcdecode_peer.py",
        args.arpa,
        args.tokens,
    ]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:

        def query_peer(files: list[Path], *settings: float) -> tuple[float, ErrorCounts]:
            assert peer.stdin
            assert peer.stdout
            print(json.dumps([[*map(str, files)], *settings]), file=peer.stdin, flush=True)
            seconds, texts = json.loads(peer.stdout.readline())
            return seconds, score_texts(files, texts)

        best = min(GRID, key=lambda weights: query_peer(test, *weights, TUNING_WIDTH)[1].wer)
        systems |= {
            f"pyctcdecode {best}, width {width}": min(
                (query_peer(test, *best, width) for _ in range(REPEATS)), key=lambda run: run[0]
            )
            for width in WIDTHS
        }

    semlat_seconds, semlat_errors = systems["semlat"]
    for name, (seconds, counts) in systems.items():
        gain = semlat.paired_gain(counts, semlat_errors)
        ratio = seconds / semlat_seconds
        print(f"| {name} | {seconds:.3f} s | {ratio:.1f} | {counts.wer:.2f} | {gain} |")


if __name__ == "__main__":
    main()
