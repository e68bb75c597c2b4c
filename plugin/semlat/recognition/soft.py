"""Soft grammars, which forbid nothing and give a bonus to the words of their sentences."""

import math
from collections.abc import Sequence

from semlat.grammar.grammar import Grammar
from semlat.grammar.meaning import Tree
from semlat.grammar.model import ANY_WORD, HIDDEN, Category, Definition, Rule
from semlat.lattice import Understanding, Word
from semlat.recognition.acceptance import describe_slot
from semlat.search.parser import Parse, Parser

_SEGMENTS = Category(f"{HIDDEN}segments")
_SEGMENT = Category(f"{HIDDEN}segment")
_SEGMENT_WEIGHT = 1 - 1e-6
"""Just below 1, so that the fewest segments win a tie."""
_MAX_LOG_WEIGHT = 700


def build_biasing_grammar(grammar: Grammar, bonus: float) -> Grammar:
    """Accept any words, with `bonus` nats for each one that lies in a sentence of `grammar`."""
    rules = [
        Rule(_SEGMENTS, (), 1.0),
        Rule(_SEGMENTS, (_SEGMENTS, _SEGMENT), _SEGMENT_WEIGHT),
        Rule(_SEGMENT, (ANY_WORD,), 1.0),
        Rule(_SEGMENT, (grammar.definition.start,), 1.0),
    ]
    for rule in grammar.list_weighted_rules():
        log_weight = min(bonus * _count_rule_words(rule), _MAX_LOG_WEIGHT)
        rules.append(rule._replace(weight=math.exp(log_weight)))
    return Grammar(Definition(_SEGMENTS, rules, normalised=False, language=grammar.language))


def find_matches(parse: Parse) -> list[Tree]:
    """Find the sentences of the original grammar in a parse by its biasing grammar."""
    nodes = [node for node in parse.root.list_postorder() if node.rule.lhs == _SEGMENT]
    return [node.children[0] for node in nodes if node.children and node.end > node.begin]


def count_fixed_words(tree: Tree) -> int:
    """Count the words under `tree` that earn the bonus."""
    return sum(_count_rule_words(node.rule) for node in tree.list_postorder())


def _count_rule_words(rule: Rule) -> int:
    return sum(isinstance(part, str) and part != ANY_WORD for part in rule.rhs)


def interpret_matches(
    parser: Parser, biasing_parser: Parser, words: Sequence[Word]
) -> Understanding:
    """Give the meaning of `words` as one sentence, or else of each sentence in them."""
    words = [word for word in words if parser.get_label(word.word)]
    texts = [word.word for word in words]
    if texts and (parse := parser.find_best_parse(texts)):
        confidence = min(word.confidence for word in words)
        slots = [
            describe_slot(x, words) | {"confidence": round(confidence, 4)} for x in parse.slots
        ]
        return Understanding(True, confidence, parse.meaning, slots, parse.tree)
    if not (parse := biasing_parser.find_best_parse(texts)):
        return Understanding(False)
    matches = [parse.interpret_subtree(tree) for tree in find_matches(parse)]
    meaning = {"matches": [meaning for meaning, _ in matches]} if matches else {}
    slots = [describe_slot(slot, words) for _, match_slots in matches for slot in match_slots]
    return Understanding(False, 0.0, meaning, slots)
