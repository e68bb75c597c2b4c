"""Learning the weights of the knowledge sources by gradient descent."""

from collections.abc import Sequence
from typing import Any

import k2
import kaldialign
import torch

from semlat.defaults import DEFAULT_NBEST_SIZE
from semlat.errors import check_type
from semlat.k2.context import get_default_scorer
from semlat.k2.from_fsa import AnyWeights, Batch, WordTable, check_length, get_column_weights
from semlat.k2.paths import build_nbest, find_distinct_paths
from semlat.k2.semantics import add_semantic_scores
from semlat.lattice import LM, WORDS, Result
from semlat.lattice.symbols import normalize_word
from semlat.pipeline import Weights
from semlat.semantics.scorer import DEFAULT_SEMANTIC_WEIGHTS, SemanticScorer


class TrainableRescorer(torch.nn.Module):  # type: ignore[misc]
    """`add_semantic_scores` with a parameter for each semantic column, the LM and the word bonus.

    The acoustic weight is fixed, and so sets the scale.

    Args:
        word_table: The symbols of the lattices' `aux_labels`.
        scorer: By default the bundled dictionary's.
        weights: The initial weight of each column.
    """

    def __init__(
        self,
        word_table: WordTable,
        scorer: SemanticScorer | None = None,
        weights: AnyWeights = None,
    ) -> None:
        super().__init__()
        check_type(scorer, SemanticScorer | None, "scorer")
        self.word_table = word_table
        self.scorer = scorer or get_default_scorer()
        defaults = {LM: 1.0, WORDS: 0.0} | {
            name: DEFAULT_SEMANTIC_WEIGHTS[name] for name in self.scorer.columns
        }
        initial = get_column_weights(weights)
        self._fixed_weights = {
            name: weight for name, weight in initial.items() if name not in defaults
        }
        self.weights = torch.nn.ParameterDict(
            {
                name: torch.nn.Parameter(torch.tensor(float(initial.get(name, default))))
                for name, default in defaults.items()
            }
        )

    def forward(self, lattice: k2.Fsa, **options: Any) -> k2.Fsa:
        weights = self._fixed_weights | dict(self.weights.items())
        return add_semantic_scores(
            lattice, self.word_table, scorer=self.scorer, weights=weights, **options
        )

    def expected_word_errors(
        self,
        lattice: k2.Fsa,
        references: Sequence[str | Sequence[str]],
        n: int = DEFAULT_NBEST_SIZE,
        **options: Any,
    ) -> torch.Tensor:
        """Compute the expected word errors of the `n` best word sequences, summed over the batch.

        `references` has a string or a list of words per lattice, and `options` are those of
        `add_semantic_scores`. For an empty lattice, every reference word is an error.
        """
        batch = Batch(self(lattice, **options), self.word_table)
        path_lists = find_distinct_paths(batch, n)
        paths = build_nbest(batch, path_lists).fsa
        totals = (
            paths.get_tot_scores(use_double_scores=True, log_semiring=False)
            if any(path_lists)
            else paths.scores
        )
        loss = 0.0 * totals.sum()
        check_length(references, len(path_lists), "references")
        for reference, lattice_paths, scores in zip(
            references, path_lists, totals.split([*map(len, path_lists)]), strict=True
        ):
            reference_words = [
                "",
                *map(
                    normalize_word, reference.split() if isinstance(reference, str) else reference
                ),
            ]
            hypotheses = (
                ["", *normalize_word(Result.from_best_path(path).text).split()]
                for path in lattice_paths
            )
            errors = [
                kaldialign.edit_distance(reference_words, words)["total"] for words in hypotheses
            ]
            loss = loss + (
                scores.softmax(0) @ scores.new_tensor(errors)
                if lattice_paths
                else len(reference_words) - 1
            )
        return loss

    def as_weights(self) -> Weights:
        """Return the current weights, for `weights=` or, once saved, for `--weights`."""
        return Weights(
            self._fixed_weights | {name: weight.item() for name, weight in self.weights.items()}
        )
