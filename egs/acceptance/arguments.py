"""The command line of `fit.py` and `run.py`."""

import argparse
import logging
from pathlib import Path

from egs.acceptance.trials import TRIALS_BY_ROUTE, Corpus

from semlat.recognition.calibration import Route


def parse_arguments(description: str | None, default_part: str) -> tuple[Corpus, list[Route]]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="the evaluation data")
    parser.add_argument("--work", type=Path, default=Path("exp"))
    parser.add_argument("--part", choices=("dev", "test"), default=default_part)
    parser.add_argument("--routes", nargs="+", choices=TRIALS_BY_ROUTE, default=TRIALS_BY_ROUTE)
    args = parser.parse_args()
    logging.getLogger("semlat").setLevel(logging.ERROR)  # each grammar would name its OOV words
    return Corpus(args.data, args.work, args.part), list(args.routes)
