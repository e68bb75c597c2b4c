"""The stack decoder's precomputed tables: retrievals, descents and heuristic scores."""

import math
from typing import NamedTuple

import numpy as np

from semlat.arrays import (
    Array,
    Bools,
    Floats,
    Ints,
    compute_row_splits,
    concatenate_ranges,
    make_readonly_array,
    pickle_read_only_flags,
)
from semlat.grammar.grammar import Grammar
from semlat.grammar.model import HIDDEN, Category, Expansion, Rule
from semlat.grammar.network import NO_WORD, SENTENCE, GrammarTables
from semlat.jit import kernel
from semlat.search.earley.kernels import NONE
from semlat.search.observations import Observations

_MAX_PROTOTYPES = 16
"""A symbol with more rules is not copied into its callers' tries, but searched once for all."""
_DESCENT = np.dtype([("symbol", "i4"), ("next_state", "i4"), ("tail_rule", "i4")])
_RETRIEVAL = np.dtype([("rule", "i4"), ("next_state", "i4")])


@pickle_read_only_flags
class StackDecoderTables(NamedTuple):
    """A grammar's tables, extended with a trie of the prototypes that each state predicts."""

    symbols: Array
    states: Array
    transition_labels: Ints
    transition_targets: Ints
    rules: Array
    first_lexicon_state: int
    lexicon_roots: Ints
    """Shape (states,): the root of the state's prototype trie, or NONE."""
    retrievals: Array
    """Shape (rules,): for a trie's rule, the original rule and the caller's next state."""
    first_descent: Ints
    """Row splits of `descents`, by state."""
    descents: Array
    """The calls that are not retrievals. `tail_rule` is the rule that a tail call ends, or NONE."""
    is_scan_only: Bools
    completion_scores: Floats
    """Shape (states,): the best weight of completing a rule from the state, with its daughters."""
    unpredicted_symbols: Ints
    """The symbols searched at every descent if prediction is off; otherwise empty."""


def build_tables(
    grammar: Grammar, predicts: bool = True, shares_prefixes: bool = True
) -> StackDecoderTables:
    """Build the tables of `grammar`. There are no prototype tries unless both flags are true."""
    network = grammar.network
    tables = network.tables
    call_counts = tables.states["first_scan"] - tables.states["first_call"]
    calls = concatenate_ranges(tables.states["first_call"], call_counts)
    callers: Ints = np.repeat(np.arange(len(tables.states)), call_counts)
    callees, next_states = tables.on[calls], tables.to[calls]

    prototypes = _find_prototypes(grammar, callees) if predicts and shares_prefixes else {}
    is_retrieved = np.isin(callees, list(prototypes))
    lexicon_rules = []
    retrieval_rows = []
    retrieved_calls = (column[is_retrieved].tolist() for column in (callers, callees, next_states))
    for caller, callee, next_state in zip(*retrieved_calls, strict=True):
        lexicon_symbol = Category(f"{HIDDEN}lexicon {caller}")
        for rule, form, probability in prototypes[callee]:
            lexicon_rules.append(Rule(lexicon_symbol, form, probability))
            retrieval_rows.append((rule, next_state))
    combined = network.with_rules(lexicon_rules, 0, normalised=False) if lexicon_rules else network
    symbols, states, labels, targets, rules, _, _ = combined.tables
    lexicon_roots = np.full(len(states), NONE, np.int32)
    for caller in np.unique(callers[is_retrieved]).tolist():
        lexicon_roots[caller] = symbols["root"][combined.symbol_ids[f"{HIDDEN}lexicon {caller}"]]
    retrievals = np.full(len(rules), NONE, _RETRIEVAL)
    added_rules = slice(len(tables.rules), None)
    retrievals[added_rules] = np.array(retrieval_rows, _RETRIEVAL)[rules["source"][added_rules]]

    callers, callees, next_states = (
        column[~is_retrieved] for column in (callers, callees, next_states)
    )
    descent_counts = np.bincount(callers, minlength=len(states))
    descents = np.empty(len(callers), _DESCENT)
    descents["symbol"], descents["next_state"] = callees, next_states
    descents["tail_rule"] = _find_tail_rules(tables, callers, callees, next_states)
    is_scan_only = (descent_counts == 0) & (lexicon_roots == NONE)
    is_scan_only &= states["first_rule"] == states["end_complete"]
    unpredicted_symbols = [
        symbol
        for symbol, name in enumerate(() if predicts else network.symbol_names)
        if symbol != SENTENCE and name[0] != HIDDEN
    ]
    decoder_tables = StackDecoderTables(
        symbols=symbols,
        states=states,
        transition_labels=labels,
        transition_targets=targets,
        rules=rules,
        first_lexicon_state=len(tables.states),
        lexicon_roots=lexicon_roots,
        retrievals=retrievals,
        first_descent=make_readonly_array(compute_row_splits(descent_counts), np.int64),
        descents=descents,
        is_scan_only=is_scan_only,
        completion_scores=np.full(len(states), -np.inf),
        unpredicted_symbols=np.array(unpredicted_symbols, np.int32),
    )
    _fill_completion_scores(decoder_tables)
    return decoder_tables


def _find_prototypes(
    grammar: Grammar, callees: Ints
) -> dict[int, list[tuple[int, Expansion, float]]]:
    """Map each small, feature-free, purely lexical callee to its (rule, form, probability) rows."""
    tables = grammar.network.tables
    symbols = np.unique(callees)
    roots = tables.states[tables.symbols["root"][symbols]]
    is_candidate = roots["end_rule"] - roots["first_rule"] <= _MAX_PROTOTYPES
    is_candidate &= ~tables.symbols["has_features"][symbols]
    is_candidate &= roots["first_call"] == roots["first_scan"]
    sources, weights = tables.rules["source"].tolist(), tables.rules["weight"].tolist()
    rule_spans = roots[["first_rule", "end_rule"]][is_candidate].tolist()
    prototypes = {}
    for symbol, span in zip(symbols[is_candidate].tolist(), rule_spans, strict=True):
        rows = [(index, *grammar.get_rule(sources[index])) for index in range(*span)]
        if all(rule.rhs and not daughter_count for _, rule, daughter_count in rows):
            prototypes[symbol] = [
                (index, rule.rhs, math.exp(weights[index])) for index, rule, _ in rows
            ]
    return prototypes


def _find_tail_rules(
    tables: GrammarTables, callers: Ints, callees: Ints, next_states: Ints
) -> Ints:
    """Return the rule that each call ends if it can be executed as a tail call, else NONE.

    Tail calls make the search of a right-linear grammar equal to that of an automaton. A callee
    with no descents is excluded, because every caller would then repeat its search.
    """
    states = tables.states
    successors = states[next_states]
    is_last_daughter = successors["first_call"] == successors["end_scan"]
    is_last_daughter &= successors["end_rule"] == successors["first_rule"] + 1
    descents_before_rule = np.cumsum(
        np.bincount(states["first_rule"][callers] + 1, minlength=states["end_rule"].max() + 1)
    )
    roots = states[tables.symbols["root"]]
    has_descents = (
        descents_before_rule[roots["end_rule"]] > descents_before_rule[roots["first_rule"]]
    )
    is_eligible = has_descents & ~tables.symbols["has_features"]
    return np.where(is_last_daughter & is_eligible[callees], successors["first_rule"], NONE)


@kernel
def _fill_completion_scores(tables: StackDecoderTables) -> None:
    """Run Bellman-Ford. Positive weights are clipped to 0, so that cycles converge."""
    scores = tables.completion_scores
    has_changed = True
    while has_changed:
        has_changed = False
        for index in range(len(scores) - 1, 0, -1):
            state = tables.states[index]
            best_score = scores[index]
            for rule in range(state["first_rule"], state["end_complete"]):
                next_state = tables.retrievals[rule]["next_state"]
                suffix_score = 0.0 if next_state == NONE else scores[next_state]
                best_score = max(best_score, min(tables.rules[rule]["weight"], 0.0) + suffix_score)
            for transition in range(state["first_scan"], state["end_scan"]):
                best_score = max(best_score, scores[tables.transition_targets[transition]])
            for row in range(tables.first_descent[index], tables.first_descent[index + 1]):
                descent = tables.descents[row]
                root = tables.symbols[descent["symbol"]]["root"]
                best_score = max(best_score, scores[root] + scores[descent["next_state"]])
            if tables.lexicon_roots[index] != NONE:
                best_score = max(best_score, scores[tables.lexicon_roots[index]])
            if best_score > scores[index]:
                scores[index] = best_score
                has_changed = True


@kernel
def compute_suffix_bounds(observations: Observations) -> tuple[Floats, Floats]:
    """Find the best path from each row to the end, ignoring the grammar (the "least distance").

    Returns:
        Its score and its number of tokens, each of shape (rows,).
    """
    scores = np.full(observations.row[-1] + 1, -np.inf)
    token_counts = np.zeros(len(scores))
    scores[-1] = 0.0
    for row in range(len(scores) - 2, -1, -1):
        for arc in range(observations.first_arc[row], observations.first_arc[row + 1]):
            next_row = observations.row[observations.target[arc]]
            score = observations.score[arc] + scores[next_row]
            if score > scores[row]:
                scores[row] = score
                token_counts[row] = token_counts[next_row] + (observations.label[arc] != NO_WORD)
    return scores, token_counts
