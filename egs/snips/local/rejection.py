"""How often a learned grammar accepts new sentences of its domain, and random word strings."""

import random
from dataclasses import replace

from egs.snips.local.corpus import Setting
from egs.snips.local.models import learn_grammar
from scipy.stats import binomtest

from semlat.evaluation.markdown import format_markdown_table
from semlat.grammar.grammar import Grammar
from semlat.search.parser import Parser


def build_trials(setting: Setting, count: int, seed: int = 0) -> dict[str, list[list[str]]]:
    """Return the test sentences, and `count` strings of each random kind, by description."""
    generator = random.Random(seed)
    tokens = [word for example in setting.training for word in example.words]

    def draw_strings(words: list[str], min_length: int, max_length: int) -> list[list[str]]:
        lengths = (generator.randint(min_length, max_length) for _ in range(count))
        return [generator.choices(words, k=length) for length in lengths]

    sentences = [example.words for example in generator.choices(setting.training, k=count)]
    return {
        "Held-out sentences": [example.words for example in setting.test],
        "3 to 10 random words": draw_strings(sorted(set(tokens)), 3, 10),
        "3 to 10 words, by frequency": draw_strings(tokens, 3, 10),
        "1 to 3 words, by frequency": draw_strings(tokens, 1, 3),
        "Training sentences, shuffled": [
            generator.sample(words, len(words)) for words in sentences
        ],
    }


def format_acceptance_table(setting: Setting, count: int = 400) -> str:
    """Tabulate the percentage of each kind of trial that parses, with and without the floor."""
    definition = learn_grammar(setting)
    parsers = [
        Parser(Grammar(variant)) for variant in (replace(definition, floor=None), definition)
    ]
    rows = (
        [
            name,
            *(_format_rate([bool(parser.parse(words)) for words in trials]) for parser in parsers),
        ]
        for name, trials in build_trials(setting, count).items()
    )
    return format_markdown_table(("Input", "Accepted with no floor %", "Accepted %"), rows)


def _format_rate(outcomes: list[bool]) -> str:
    """Format a percentage with its exact 95% interval."""
    low, high = binomtest(sum(outcomes), len(outcomes)).proportion_ci()
    return f"{100 * sum(outcomes) / len(outcomes):.1f} [{100 * low:.1f}, {100 * high:.1f}]"
