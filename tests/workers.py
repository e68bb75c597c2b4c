"""Rescorer factories for worker processes, which must be able to import them."""

import os
from pathlib import Path

import semlat


def create_logging_rescorer(log_directory):
    """Append a line to a file named after the process id, and return a new Rescorer."""
    with Path(log_directory, str(os.getpid())).open("a") as file:
        file.write("loaded\n")
    return semlat.Rescorer()


class CrashingScorer:
    def score_arcs(self, document):
        os._exit(9)


def create_crashing_rescorer():
    return semlat.Rescorer(semantic=False, sources=[CrashingScorer()])
