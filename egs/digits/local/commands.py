"""A three-layer task of the size of Resource Management, made from CommandTalk.

The full grammar is far larger, so it is restricted to the rules that its own test sentences and
some random ones use, and its word types to as many words as Resource Management has.
"""

import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from egs.digits.local.tasks import Case, Size, Task

from semlat.files import read_text
from semlat.frontends.features import FeatureSettings
from semlat.frontends.hmm import (
    PAUSE_UNITS,
    HmmModel,
    build_left_to_right_hmms,
    build_lexicon_layer,
)
from semlat.grammar.automaton import MAX_EXPANDED_ARCS, build_automaton
from semlat.grammar.grammar import Grammar, load_grammar
from semlat.grammar.language import Language
from semlat.grammar.model import Category, Definition, Rule, stack_layers
from semlat.phonetics.alignment import GAP
from semlat.search.parser import Parser
from semlat.simulation.simulator import Simulator

RANDOM_SENTENCES = 100
MAX_WORDS = 1017
PHONE_ERROR_RATE = 0.25

_STATES_PER_PHONE = 2
_FRAMES_PER_PHONE = 4


def build_command_task(directory: Path, count: int) -> Task:
    """Build the task from `count` test sentences, whose phones pass through a noisy channel."""
    full_grammar = load_grammar(directory / "commandtalk.cfg", encoding="latin-1")
    lines = read_text(directory / "commandtalk_sentences.txt", "latin-1").splitlines()
    entries = [line.split(":") for line in lines if line[:1].isdecimal()]
    sentences = [text.split() for parses, text in entries if int(parses)]
    upper, middle = _restrict_grammar(
        full_grammar,
        [
            *sentences,
            *itertools.islice(Language(full_grammar).sample_sentences(), RANDOM_SENTENCES),
        ],
    )
    grammar = Grammar(
        Definition(full_grammar.definition.start, stack_layers(upper, middle, "types"))
    )

    simulator = Simulator(error_rate=PHONE_ERROR_RATE)
    random = np.random.default_rng(0)
    channel = simulator.channel
    words = grammar.vocabulary
    phone_sequences = [
        [
            (channel.encode(pronunciation) - 1).tolist()
            for pronunciation in simulator.pronunciations(word)
        ]
        for word in words
    ]
    model = _build_phone_model(words, phone_sequences, channel.phones)
    phone_of_vector = np.append(
        [GAP] * len(PAUSE_UNITS), np.repeat(channel.encode(channel.phones), _STATES_PER_PHONE)
    )
    search = model.build_search(grammar)
    cases = []
    for reference in [
        sentence for sentence in sentences if all(map(simulator.pronunciations, sentence))
    ][:count]:
        reference_phones = [
            phone for word in reference for phone in simulator.pronunciations(word)[0]
        ]
        observed_phones = np.repeat(
            channel.encode(channel.transmit(reference_phones, random)), _FRAMES_PER_PHONE
        )
        scores = channel.logprob[phone_of_vector, observed_phones[:, None]]
        cases.append(Case(reference, model.compute_label_scores(scores), search))

    type_grammar = Grammar(Definition(full_grammar.definition.start, upper))
    automaton = build_automaton(type_grammar.network, MAX_EXPANDED_ARCS)
    assert automaton is not None
    types = {rule.lhs.name for rule in middle}
    inner_state_count = sum(len(rule.rhs) - 1 for rule in middle)
    sizes = [
        Size(len(automaton.word), len(automaton.first_arc) - 1, len(type_grammar.vocabulary)),
        Size(len(middle) + inner_state_count, len(types) + inner_state_count, len(words)),
        Size.from_layer(model.word_hmms.layer),
    ]
    return Task("RM", grammar, cases, sizes)


def _restrict_grammar(
    full_grammar: Grammar, sentences: Sequence[list[str]]
) -> tuple[list[Rule], list[Rule]]:
    """Return the rules above and below the word types: a type is a symbol's lexical rules."""
    parses = filter(None, map(Parser(full_grammar).find_best_parse, sentences))
    used_rules = {
        repr(node.rule): node.rule for parse in parses for node in parse.root.list_postorder()
    }
    types: dict[str, list[Rule]] = {rule.lhs.name: [] for rule in used_rules.values()}
    for rule in full_grammar.definition.rules:
        if rule.lhs.name in types and not rule.daughters:
            types[rule.lhs.name].append(rule)
    upper = [rule for rule in used_rules.values() if rule.daughters]
    upper += [Rule(Category(name), (name,)) for name, rules in types.items() if rules]
    middle = []
    words = {word for sentence in sentences for word in sentence}
    for rule in filter(None, itertools.chain(*itertools.zip_longest(*types.values()))):
        extended_words = words.union(map(str, rule.rhs))
        if len(extended_words) <= max(MAX_WORDS, len(words)):
            middle.append(rule)
            words = extended_words
    return upper, middle


def _build_phone_model(
    words: list[str], phone_sequences: list[list[list[int]]], phones: Iterable[str]
) -> HmmModel:
    """Build HMMs without emission parameters, since the channel gives their scores."""
    units = list(phones)
    pause_count = len(PAUSE_UNITS)
    empty = np.zeros((0, 0))
    return HmmModel(
        FeatureSettings(),
        words,
        units,
        build_lexicon_layer(phone_sequences),
        build_left_to_right_hmms([_STATES_PER_PHONE] * len(units), pause_count),
        np.full(pause_count + 1, -np.log(pause_count + 1)),
        empty,
        empty,
        empty,
        1 / _FRAMES_PER_PHONE,
    )
