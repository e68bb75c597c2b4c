"""semlat's knowledge sources as operations on `k2.Fsa`, using the installed k2.

Each takes an acyclic Fsa or FsaVec with `aux_labels`, and does not modify it. `word_table` has the
symbols of those labels: a `k2.SymbolTable` of words.txt or tokens.txt, a sentencepiece processor,
or the path of any of these. An argument of the wrong type raises TypeError. A cyclic lattice, or
one whose labels are not in `word_table`, raises InputError.
"""

from semlat.errors import SemlatError

try:
    import torch  # noqa: I001  # k2 finds its libraries only once torch has loaded them
    import k2

    k2.Fsa.from_str("0 1 -1 0\n1").to(torch.device("cpu"))
except Exception as error:  # a k2 for another torch or Python fails in many ways
    raise SemlatError(
        "semlat.k2 needs torch, and a k2 that was built for it and for this Python; see "
        f"https://k2-fsa.github.io/k2/installation/ ({str(error).strip().splitlines()[0]:.200})"
    ) from None

from semlat.evaluation.icefall import save_results
from semlat.k2.context import Context
from semlat.k2.context_graph import build_context_graph
from semlat.k2.files import save_lattices
from semlat.k2.grammars import constrain, get_meanings
from semlat.k2.hotwords import add_hotword_scores
from semlat.k2.hypotheses import build_lattice
from semlat.k2.paths import Nbest, get_results, n_best, one_best_with_confidence
from semlat.k2.rescoring import (
    rescore_with,
    rescore_with_activity,
    rescore_with_grammar,
    rescore_with_ngram,
    rescore_with_semantics,
)
from semlat.k2.semantics import add_semantic_scores
from semlat.k2.training import TrainableRescorer

__all__ = [
    "Context",
    "Nbest",
    "TrainableRescorer",
    "add_hotword_scores",
    "add_semantic_scores",
    "build_context_graph",
    "build_lattice",
    "constrain",
    "get_meanings",
    "get_results",
    "n_best",
    "one_best_with_confidence",
    "rescore_with",
    "rescore_with_activity",
    "rescore_with_grammar",
    "rescore_with_ngram",
    "rescore_with_semantics",
    "save_lattices",
    "save_results",
]
