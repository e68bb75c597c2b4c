"""Random grammars, and a sentence's weight by fixed-point iteration over all spans."""

import itertools
import math
from collections import defaultdict

import numpy as np

from semlat.grammar.grammar import Grammar
from semlat.grammar.model import Category, Definition, Rule


def build_random_rules(seed, shape="any", words="abc"):
    """Include empty rules, unary cycles and all recursion types, unless `shape` is "regular"."""
    random = np.random.default_rng(seed)
    names = "SABC"
    rules = []
    for index, name in enumerate(names):
        count = random.integers(2, 5)
        is_left_recursive = random.random() < 0.5
        for weight in random.dirichlet(np.ones(count)) * 0.9:
            symbols = [*words, *map(Category, names if shape == "any" else names[index + 1 :])]
            length = random.choice(4, p=[0.1, 0.45, 0.35, 0.1])
            rhs = [symbols[choice] for choice in random.integers(len(symbols), size=length)]
            if shape == "regular" and random.random() < 0.25:
                rhs.insert(0 if is_left_recursive else len(rhs), Category(name))
            rules.append(Rule(Category(name), tuple(rhs), float(weight)))
        rules.append(Rule(Category(name), (words[random.integers(len(words))],), 0.05))
    return rules


def build_grammar_from_rules(rules):
    return Grammar(Definition(Category("S"), rules))


def compute_sentence_weight(rules, words, add, weigh=lambda rule: rule.weight):
    """Return the best derivation's probability if `add` is `max`, or the total if it is `sum`."""
    table = defaultdict(int)

    def compute_sequence_weight(rhs, begin, end):
        if not rhs:
            return int(begin == end)
        if isinstance(rhs[0], str):
            return (
                begin < end
                and words[begin] == rhs[0]
                and compute_sequence_weight(rhs[1:], begin + 1, end)
            )
        prefixes = ((table[rhs[0].name, begin, split], split) for split in range(begin, end + 1))
        return add(
            [
                0,
                *(
                    weight * compute_sequence_weight(rhs[1:], split, end)
                    for weight, split in prefixes
                    if weight
                ),
            ]
        )

    spans = itertools.combinations_with_replacement(range(len(words) + 1), 2)
    for begin, end in sorted(spans, key=lambda span: span[1] - span[0]):
        for _ in range(400):
            previous = [table[name, begin, end] for name in "SABC"]
            for name in "SABC":
                matching_rules = (rule for rule in rules if rule.lhs.name == name)
                total = add(
                    weigh(rule) * compute_sequence_weight(rule.rhs, begin, end)
                    for rule in matching_rules
                )
                table[name, begin, end] = min(total, 10**60)
            if np.allclose(
                [float(table[n, begin, end]) for n in "SABC"], list(map(float, previous)), 1e-12, 0
            ):
                break
        else:
            for name, old in zip("SABC", previous, strict=True):
                table[name, begin, end] = old if table[name, begin, end] == old else 10**60
    return table["S", 0, len(words)]


def compute_log(value):
    return math.log(value) if value else -math.inf
