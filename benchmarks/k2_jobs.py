"""Each feature through `semlat.k2`, on a batch that is already in memory."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import k2
import torch
from benchmarks.python_jobs import Job, load_coffee_grammar

import semlat
import semlat.k2


@cache
def load_batch(path: Path) -> tuple[k2.Fsa, k2.SymbolTable]:
    return k2.Fsa.from_dict(torch.load(path)), k2.SymbolTable.from_file(f"{path}.words.txt")


def build_job(
    function: Callable[..., Any], *arguments: Any, name: str = "lat.pt", **options: Any
) -> Job:
    for size in ("small", "large"):
        load_batch(Path(size, name))
    return lambda directory: function(*load_batch(directory / name), *arguments, **options)


def score_chapters(lattice: k2.Fsa, words: k2.SymbolTable) -> k2.Fsa:
    chapters = [id.rpartition("-")[0] for id in lattice.semlat["ids"]]
    return semlat.k2.add_semantic_scores(lattice, words, documents=chapters)


JOBS: dict[str, Callable[[], Job]] = {
    "ngram": lambda: build_job(semlat.k2.rescore_with_ngram, semlat.load_lm()),
    "meaning": lambda: build_job(score_chapters),
    "activity": lambda: build_job(semlat.k2.rescore_with_activity, search="nbest"),
    "activity-search": lambda: build_job(semlat.k2.rescore_with_activity),
    "grammar": lambda: build_job(semlat.k2.constrain, load_coffee_grammar(), name="orders.pt"),
    "target": lambda: build_job(
        semlat.k2.constrain, load_coffee_grammar(), "Order[size=large]", name="orders.pt"
    ),
    "soft": lambda: build_job(semlat.k2.constrain, load_coffee_grammar(), soft=True),
    "nbest": lambda: build_job(semlat.k2.n_best, 20),
    "confidence": lambda: build_job(semlat.k2.one_best_with_confidence),
}
