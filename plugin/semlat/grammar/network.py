"""Rules compiled for parsing: for each symbol, a trie of its expansions in flat arrays."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from semlat.arrays import (
    Array,
    Bools,
    Floats,
    Ints,
    compute_row_splits,
    concatenate_records,
    make_readonly_array,
    pack_words,
    pickle_read_only_flags,
    unpack_words,
)
from semlat.errors import InputError
from semlat.grammar.builtins import PHRASE_START, ListRules
from semlat.grammar.model import (
    ANY_WORD,
    COPY_SEPARATOR,
    HIDDEN,
    Category,
    Definition,
    Rule,
    normalize_weights,
)
from semlat.grammar.terms import (
    STRUCTURE,
    Slot,
    TermWriter,
    find_duplicate_candidates,
    find_tested_features,
)
from semlat.grammar.unify import MAX_TERM_CELLS
from semlat.lattice.symbols import normalize_word

NO_WORD, END, ANY, OTHER = range(4)
"""Labels before the grammar's own words. Input has OTHER for a word that the grammar lacks."""
SENTENCE = 0
"""The symbol that expands to the start category and END."""

_MAX_PADDING_FACTOR = 16
_RESERVED_WORDS = ("", "<end of input>", ANY_WORD, "<other word>")
_STATE_FIELDS = ("first_call", "first_scan", "end_scan", "first_rule", "end_complete", "end_rule")
_STATE = np.dtype([*((name, "i4") for name in _STATE_FIELDS), ("best_weight", "f8")])
_RULE = np.dtype([("source", "i4"), ("term", "i4"), ("weight", "f8")])
_SYMBOL = np.dtype([("root", "i4"), ("has_features", "?"), ("is_nullable", "?")], align=True)


@pickle_read_only_flags
class GrammarTables(NamedTuple):
    """The arrays that the kernels read. State 0 is the root of every symbol that has no rules."""

    symbols: Array
    states: Array
    """A state has transitions that call a symbol, then ones that scan a word, sorted. The rules
    below it are a range, and those that end at it come first."""
    on: Ints
    """The symbol or word of each transition."""
    to: Ints
    rules: Array
    """`source` indexes the rules that were compiled; `weight` is a natural logarithm."""
    first_parent: Ints
    """With `parents`, the symbols that can start with word w (row 2w) or symbol s (row 2s + 1)."""
    parents: Ints


class _EncodedRule(NamedTuple):
    key: tuple[int, ...]
    """The left-hand side, then the right: its symbols are complemented, so that they sort first."""
    negated_weight: float
    source: int
    term: list[int] | None


@dataclass(frozen=True, eq=False)
class CompiledGrammar:
    """A recursive transition network, with its feature terms and symbol tables."""

    tables: GrammarTables
    terms: Ints
    symbol_ids: dict[str, int]
    word_ids: dict[str, int]
    """By folded spelling."""
    atom_ids: dict[str, int] = field(default_factory=dict)
    tested: Collection[Slot] = ()

    @cached_property
    def symbol_names(self) -> list[str]:
        return list(self.symbol_ids)

    @cached_property
    def words(self) -> list[str]:
        return list(self.word_ids)

    def count_rules(self, symbol: str) -> int:
        """Count the rules whose mother is `symbol`. An unknown symbol has none."""
        if symbol not in self.symbol_ids:
            return 0
        root = self.tables.states[self.tables.symbols["root"][self.symbol_ids[symbol]]]
        return int(root["end_rule"] - root["first_rule"])

    @property
    def has_free_text(self) -> bool:
        begin, end = self.tables.first_parent[2 * ANY : 2 * ANY + 2]
        return bool(self.tables.symbols["root"][self.tables.parents[begin:end]].any())

    @property
    def has_features(self) -> bool:
        return bool(self.tables.symbols["has_features"].any())

    @classmethod
    def compile(cls, definition: Definition) -> CompiledGrammar:
        """Compile `definition` under a new top rule, SENTENCE -> start END."""
        sentence = _build_sentence_rule(definition.start)
        no_ints = np.zeros(0, np.int32)
        tables = GrammarTables(
            symbols=np.zeros(0, _SYMBOL),
            states=np.zeros(1, _STATE),
            on=no_ints,
            to=no_ints,
            rules=np.zeros(0, _RULE),
            first_parent=no_ints,
            parents=no_ints,
        )
        empty = cls(
            tables,
            terms=np.array([1, STRUCTURE], np.int32),
            symbol_ids={sentence.lhs.name: SENTENCE},
            word_ids={word: index for index, word in enumerate(_RESERVED_WORDS)},
            tested=find_tested_features(definition.rules, definition.start),
        )
        rules = [sentence, *definition.rules]
        return empty.with_rules(rules, first_source=-1, normalised=definition.normalised)

    def with_rules(
        self,
        rules: Sequence[Rule],
        first_source: int,
        normalised: bool = True,
        replaced_symbol: str = "",
    ) -> CompiledGrammar:
        """Return a copy with `rules` added, and those of `replaced_symbol` removed.

        The new rules are numbered from `first_source`. Existing rules are not recompiled, so the
        new ones must not make any of their symbols nullable.
        """
        network = replace(
            self,
            symbol_ids=self.symbol_ids.copy(),
            word_ids=self.word_ids.copy(),
            atom_ids=self.atom_ids.copy(),
        )
        writer = TermWriter(self.tested, network.atom_ids)
        ids = network.symbol_ids, network.word_ids
        encoded = sorted(_encode_rules(rules, first_source, *ids, writer, self.tested, normalised))
        keys, negated_weights, sources, terms = list(zip(*encoded, strict=True)) or [()] * 4
        weights = 0.0 - np.array(negated_weights, float)
        splits = compute_row_splits(list(map(len, keys)))
        labels = np.fromiter(itertools.chain.from_iterable(keys), int, splits[-1])
        return network._add_sorted_rules(labels, splits, weights, sources, terms, replaced_symbol)

    def with_list(self, rules: ListRules, first_source: int) -> CompiledGrammar:
        """As `with_rules` with `rules.name` replaced, but with no Python loop over the rules."""
        lengths = np.diff(rules.splits)
        is_ragged = not rules or lengths.max() > _MAX_PADDING_FACTOR * lengths.mean()
        if is_ragged or any(name == rules.name for name, _ in self.tested):
            return self.with_rules(list(rules), first_source, replaced_symbol=rules.name)
        word_ids = defaultdict(itertools.count(len(self.word_ids)).__next__, self.word_ids)
        word_ids[PHRASE_START] = self.symbol_ids[rules.name]  # a key starts with its symbol
        labels = np.fromiter(map(word_ids.__getitem__, rules.words), int, len(rules.words))
        del word_ids[PHRASE_START]
        keys = np.full((len(rules), lengths.max()), -1)
        keys[np.arange(keys.shape[1]) < lengths[:, None]] = labels
        order = np.lexsort(keys.T[::-1])
        keys = keys[order]
        is_first = np.append(True, (keys[1:] != keys[:-1]).any(axis=1))
        is_kept = np.ones(len(rules), bool)
        identities = set()  # of equal phrases with equal values, only the first is kept
        for row in np.flatnonzero(~is_first | ~np.roll(is_first, -1)).tolist():
            identity = keys[row].tobytes(), repr(rules[order[row]].lhs.features)
            is_kept[row] = identity not in identities
            identities.add(identity)
        keys = keys[is_kept]
        order = order[is_kept]
        return replace(self, word_ids=dict(word_ids))._add_sorted_rules(
            keys[keys >= 0],
            compute_row_splits(lengths[order]),
            np.full(len(order), math.log(1 / len(order))),
            first_source + order,
            (),
            rules.name,
        )

    def with_overlay(
        self,
        start: Category,
        rules: Sequence[Rule],
        first_source: int,
        used_symbols: Collection[str] | None = None,
    ) -> CompiledGrammar:
        """Return a copy that starts at `start`, in which `rules` replace those of their symbols.

        Weights are absolute. A new symbol has the tested features of the one that its name copies.
        If `used_symbols` is given, all other symbols lose their rules.
        """
        features: dict[str, list[str]] = defaultdict(list)
        for name, feature in self.tested:
            features[name].append(feature)
        copies = {
            (name, feature)
            for name in {rule.lhs.name for rule in rules}
            for feature in features.get(name.rpartition(COPY_SEPARATOR)[0], ())
        }
        symbols = self.tables.symbols.copy()
        if used_symbols is not None:
            is_unused = [name not in used_symbols for name in self.symbol_ids]
            symbols[is_unused] = (0, False, False)
        tables = self.tables._replace(symbols=symbols)
        network = replace(self, tables=tables, tested={*self.tested, *copies})
        rules = [_build_sentence_rule(start), *rules]
        return network.with_rules(rules, first_source - 1, normalised=False)

    def _add_sorted_rules(
        self,
        labels: Ints,
        splits: Ints,
        weights: Floats,
        sources: ArrayLike,
        terms: Sequence[list[int] | None],
        replaced_symbol: str,
    ) -> CompiledGrammar:
        """Add the columns of `_EncodedRule`, with the keys concatenated. `terms` may be empty."""
        old = self.tables
        lhs = labels[splits[:-1]]
        symbols = np.zeros(len(self.symbol_ids), _SYMBOL)
        symbols[: len(old.symbols)] = old.symbols
        symbols[lhs] = (0, False, False)
        if replaced_symbol:
            symbols[self.symbol_ids[replaced_symbol]] = (0, False, False)
        symbols["has_features"][lhs[[index for index, term in enumerate(terms) if term]]] = True
        daughter_counts = np.diff(compute_row_splits(labels < 0)[splits])
        wordless = [
            (int(lhs[index]), labels[splits[index] + 1 : splits[index + 1]].tolist())
            for index in np.flatnonzero(daughter_counts == np.diff(splits) - 1).tolist()
        ]
        nullable = [(symbol, ()) for symbol in np.flatnonzero(symbols["is_nullable"]).tolist()]
        symbols["is_nullable"][list(find_derivable(wordless + nullable))] = True

        compiled = np.zeros(len(lhs), _RULE)
        compiled["source"] = sources
        compiled["weight"] = weights
        cells: list[int] = []
        for index in np.flatnonzero(symbols["has_features"][lhs]).tolist():
            term = terms[index] or [STRUCTURE] * (1 + int(daughter_counts[index]))
            compiled["term"][index] = len(self.terms) + len(cells)
            cells += (len(term), *term)

        states, on, to = _build_tries(labels, splits, weights, symbols, old)
        row_count = 2 * max(len(self.symbol_ids), len(self.word_ids))
        tables = GrammarTables(
            symbols,
            concatenate_records(old.states, states),
            np.concatenate((old.on, on)),
            np.concatenate((old.to, to)),
            concatenate_records(old.rules, compiled),
            *_compute_left_corners(labels, splits, symbols["is_nullable"], row_count, old),
        )
        return replace(
            self,
            tables=GrammarTables(*(make_readonly_array(array, array.dtype) for array in tables)),
            terms=np.concatenate((self.terms, np.array(cells, np.int32))),
        )

    def to_arrays(self) -> dict[str, Array]:
        names = {
            "symbol_ids": self.symbol_ids,
            "word_ids": self.word_ids,
            "atom_ids": self.atom_ids,
        }
        packed = {name: pack_words(ids) for name, ids in names.items()}
        tested = pack_words(part for slot in self.tested for part in slot)
        return {**self.tables._asdict(), **packed, "terms": self.terms, "tested": tested}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> CompiledGrammar:
        def unpack_ids(name: str) -> dict[str, int]:
            return {key: index for index, key in enumerate(unpack_words(arrays[name]))}

        tables = GrammarTables(
            *(
                make_readonly_array(arrays[name], arrays[name].dtype)
                for name in GrammarTables._fields
            )
        )
        # A file does not store the dtype's aligned flag. Without it Numba would recompile
        # the parser, and use slow type dispatch on every call with any other grammar.
        tables = tables._replace(symbols=tables.symbols.view(_SYMBOL))
        parts = unpack_words(arrays["tested"])
        tested = set(zip(parts[::2], parts[1::2], strict=True))
        return cls(
            tables,
            arrays["terms"],
            unpack_ids("symbol_ids"),
            unpack_ids("word_ids"),
            unpack_ids("atom_ids"),
            tested,
        )


def find_derivable(rules: Iterable[tuple[int, Sequence[int]]]) -> set[int]:
    """Return the symbols that derive a word string. Symbols in each rhs are complemented ids."""
    waiting: dict[int, list[list[int]]] = defaultdict(list)
    ready = []
    for lhs, rhs in rules:
        daughters = {~part for part in rhs if part < 0}
        counter = [len(daughters), lhs]
        for symbol in daughters:
            waiting[symbol].append(counter)
        if not daughters:
            ready.append(lhs)
    derivable: set[int] = set()
    while ready:
        if (symbol := ready.pop()) not in derivable:
            derivable.add(symbol)
            for counter in waiting[symbol]:
                counter[0] -= 1
                ready += counter[1:] * (counter[0] == 0)
    return derivable


def _encode_rules(
    rules: Sequence[Rule],
    first_source: int,
    symbol_ids: dict[str, int],
    word_ids: dict[str, int],
    writer: TermWriter,
    tested: Collection[Slot],
    normalised: bool,
) -> Iterable[_EncodedRule]:
    """Encode `rules` as integers with a probability each, dropping unweighted duplicates."""
    tested_symbols = {name for name, _ in tested}
    relevant = (
        [
            rule
            for rule in rules
            if rule.lhs.name in tested_symbols
            or any(daughter.name in tested_symbols for daughter in rule.daughters)
        ]
        if tested_symbols
        else []
    )
    candidate_ids = {id(rule) for rule, _ in find_duplicate_candidates(relevant)}
    terms = {id(rule): writer.encode_rule(rule, id(rule) in candidate_ids) for rule in relevant}
    if any(len(term) >= MAX_TERM_CELLS for term in terms.values()):
        raise InputError(f"a rule's features are past the limit of {MAX_TERM_CELLS} cells")
    competitors: dict[object, list[tuple[int, tuple[int, ...], int, Rule]]] = defaultdict(list)
    first_occurrences: dict[object, Rule] = {}
    for source, rule in enumerate(rules, first_source):
        lhs = symbol_ids.setdefault(rule.lhs.name, len(symbol_ids))
        rhs = tuple(
            [
                word_ids.setdefault(normalize_word(part), len(word_ids))
                if isinstance(part, str)
                else ~symbol_ids.setdefault(part.name, len(symbol_ids))
                for part in rule.rhs
            ]
        )
        first = first_occurrences.setdefault((lhs, rhs), rule)
        if first is not rule and rule.weight is None:
            identity = (lhs, rhs, _format_identity(rule))
            if (
                identity[2] == _format_identity(first)
                or first_occurrences.setdefault(identity, rule) is not rule
            ):
                continue
        # Rules are normalised together only if their mothers have the same tested features.
        mother = (
            tuple(writer.encode_values([writer.select_features(rule.lhs)]))
            if rule.lhs.name in tested_symbols
            else ()
        )
        competitors[lhs, mother].append((lhs, rhs, source, rule))
    for group in competitors.values():
        weights = [rule.weight for *_, rule in group]
        probabilities = (
            normalize_weights(weights) if normalised else [weight or 0.0 for weight in weights]
        )
        for (lhs, rhs, source, rule), probability in zip(group, probabilities, strict=True):
            if probability > 0:
                term = terms.get(id(rule))
                yield _EncodedRule(
                    (lhs, *rhs),
                    -math.log(probability),
                    source,
                    term if term and set(term) != {STRUCTURE} else None,
                )


def _format_identity(rule: Rule) -> str:
    return repr(
        (
            rule.weight,
            rule.tag,
            [sorted(category.features.items()) for category in (rule.lhs, *rule.daughters)],
        )
    )


def _build_sentence_rule(start: Category) -> Rule:
    return Rule(Category(f"{HIDDEN}sentence"), (start, _RESERVED_WORDS[END]), 1.0)


def _locate_labels(splits: Ints) -> tuple[Ints, Ints]:
    """Return the rule of each label of the concatenated keys, and its depth in that key."""
    rule = np.repeat(np.arange(len(splits) - 1), np.diff(splits))
    return rule, np.arange(splits[-1]) - splits[rule]


def _build_tries(
    labels: Ints, splits: Ints, weights: Floats, symbols: Array, old: GrammarTables
) -> tuple[Array, Ints, Ints]:
    """Build the states and transitions of sorted rules after those of `old`, and set the roots.

    `labels` is the concatenation of the rules' keys, and `splits` has its row splits.
    """
    rule, depth = _locate_labels(splits)
    previous = splits[rule - 1] + depth  # the label at the same depth in the previous rule
    is_equal = (previous < splits[rule]) & (labels == labels.take(previous, mode="clip"))
    mismatch_counts = compute_row_splits(~is_equal)
    is_new = mismatch_counts[1:] > mismatch_counts[splits[rule]]
    # A label in a shared prefix has the state of the latest new label at its depth.
    by_depth = np.argsort(depth, kind="stable")
    latest = np.maximum.accumulate(np.arange(len(labels)) * is_new[by_depth])
    state = np.empty(len(labels), int)
    state[by_depth] = np.cumsum(is_new)[by_depth[latest]] - 1

    new_labels = np.flatnonzero(is_new)
    state_count = len(new_labels)
    first_rule = rule[new_labels]
    rule_ranges = np.array((first_rule, first_rule + np.bincount(state, minlength=state_count)))
    parents = np.where(depth[new_labels] == 0, -1, state[new_labels - 1])
    on = labels[new_labels]
    symbols["root"][on[parents < 0]] = len(old.states) + np.flatnonzero(parents < 0)
    entered = np.flatnonzero(parents >= 0)
    entered = entered[np.argsort(parents[entered], kind="stable")]
    bounds = len(old.on) + compute_row_splits(np.bincount(parents[entered], minlength=state_count))
    states = np.zeros(state_count, _STATE)
    states["first_call"], states["end_scan"] = bounds[:-1], bounds[1:]
    states["first_scan"] = bounds[:-1] + np.bincount(parents[on < 0], minlength=state_count)
    states["first_rule"], states["end_rule"] = len(old.rules) + rule_ranges
    states["end_complete"] = states["first_rule"] + np.bincount(
        state[splits[1:] - 1], minlength=state_count
    )
    states["best_weight"] = np.maximum.reduceat(np.append(weights, 0.0), rule_ranges.T.ravel())[::2]
    on = np.where(on < 0, ~on, on)[entered]
    return states, on.astype(np.int32), (len(old.states) + entered).astype(np.int32)


def _compute_left_corners(
    labels: Ints, splits: Ints, is_nullable: Bools, row_count: int, old: GrammarTables
) -> tuple[Ints, Ints]:
    rule, depth = _locate_labels(splits)
    is_required = (depth > 0) & ((labels >= 0) | ~is_nullable.take(~labels, mode="clip"))
    required_counts = compute_row_splits(is_required)
    is_corner = (depth > 0) & (required_counts[:-1] == required_counts[splits[rule]])
    corners = np.where(labels >= 0, 2 * labels, 2 * ~labels + 1)
    pairs = np.sort((corners * row_count + labels[splits[rule]])[is_corner])
    row, parent = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], row_count)
    first = np.zeros(row_count + 1, np.int32)
    first[: len(old.first_parent)] = old.first_parent
    first[len(old.first_parent) :] = len(old.parents)
    parents = np.insert(old.parents, first[row], parent)
    return first + compute_row_splits(np.bincount(row, minlength=row_count)).astype(
        np.int32
    ), parents
