"""Learning rule probabilities from examples, and measuring how well they fit."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from semlat.errors import SemlatError
from semlat.grammar.grammar import Grammar
from semlat.grammar.language import Language
from semlat.grammar.model import ANY_WORD, Errors
from semlat.lattice import Lattice
from semlat.search.parser import Parser

Example = str | Sequence[str] | Lattice

_CONVERGENCE_TOLERANCE = 1e-5

logger = logging.getLogger(__name__)


def train(
    grammar: Grammar, examples: Iterable[Example], iterations: int = 20, smoothing: float = 0.1
) -> Grammar:
    """Return `grammar` with maximum-likelihood rule probabilities, estimated by inside-outside.

    Args:
        grammar: The rules of all its layers are trained.
        examples: Strings, word sequences or lattices. A lattice's paths count by their posteriors.
            Examples outside the grammar are skipped with a warning.
        iterations: The maximum number of iterations.
        smoothing: Added to each rule's count, so that an unused rule keeps some probability.

    Raises:
        SemlatError: If no example is in the grammar.
    """
    examples = list(examples)
    likelihood = -math.inf
    floor = grammar.floor  # improbable examples are those that training must not skip
    grammar = Grammar(replace(grammar.definition, rules=grammar.list_weighted_rules(), floor=None))
    for iteration in range(iterations):
        parser = Parser(grammar)
        compiled = grammar.network.tables.rules
        counts = np.zeros(len(compiled))
        new_likelihood = 0.0
        parsed_examples = []
        for example in examples:
            if forest := parser.parse(example).forest:
                counts += forest.compute_rule_counts(len(compiled))
                new_likelihood += forest.compute_inside_score()
                parsed_examples.append(example)
        _check_parsed_count(len(parsed_examples), len(examples))
        # Only from the first estimate on are the weights sure to sum to 1, and so comparable.
        if iteration > 1 and new_likelihood - likelihood <= _CONVERGENCE_TOLERANCE * abs(
            new_likelihood
        ):
            break
        examples = parsed_examples
        likelihood = new_likelihood

        rules = grammar.definition.rules
        smoothed_counts = (
            np.bincount(compiled["source"] + 1, counts, len(rules) + 1)[1:] + smoothing
        )
        count_by_symbol: dict[str, float] = defaultdict(float)
        for rule, count in zip(rules, smoothed_counts.tolist(), strict=True):
            count_by_symbol[rule.lhs.name] += count
        estimates = [
            rule._replace(weight=count / count_by_symbol[rule.lhs.name])
            if count_by_symbol[rule.lhs.name]
            and ANY_WORD not in rule.rhs  # whose weight is a penalty
            else rule
            for rule, count in zip(rules, smoothed_counts.tolist(), strict=True)
        ]
        grammar = Grammar(replace(grammar.definition, rules=estimates))
    return Grammar(replace(grammar.definition, floor=floor), grammar.network)


def perplexity(grammar: Grammar, sentences: Iterable[str | Sequence[str]]) -> float:
    """Return the perplexity per word, counting each sentence's end as a word.

    Sentences outside the grammar are skipped with a warning.

    Raises:
        SemlatError: If no sentence is in the grammar.
    """
    language = Language(grammar)
    parser = Parser(Grammar(replace(language.grammar.definition, floor=None)))
    log_mass = language.log_mass
    score = 0.0
    word_count = 0
    parsed_count = 0
    total_count = 0
    for sentence in sentences:
        total_count += 1
        if (parses := parser.parse(sentence, Errors(), skips_carriers=False)).best:
            score = score + parses.inside - log_mass
            word_count = word_count + len(parses.best.words) + 1
            parsed_count = parsed_count + 1
    _check_parsed_count(parsed_count, total_count)
    return math.exp(-score / word_count)


def _check_parsed_count(parsed_count: int, total_count: int) -> None:
    if parsed_count == 0:
        raise SemlatError("none of the examples is in the grammar")
    if parsed_count < total_count:
        logger.warning(
            "%d of the %d examples are not in the grammar", total_count - parsed_count, total_count
        )
