"""The four training steps of Valverde-Albacete and Pardo (1996), section 5.

The tags are classified in a tree; ready-made units go into their level's lexicon; the others are
segmented into units of the level below; and ECGI gives each tag a local grammar.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from semlat.errors import InputError, SemlatError
from semlat.files import PathLike
from semlat.grammar.descriptions import format_suggestion
from semlat.grammar.floor import Floor
from semlat.grammar.grammar import Grammar, write_grammar
from semlat.grammar.hierarchy import MeaningTree
from semlat.grammar.model import (
    ANY_WORD,
    HIDDEN,
    Category,
    Definition,
    Errors,
    Rule,
    qualify_name,
    strip_layer,
)
from semlat.grammar.readers.scanner import LETTER
from semlat.grammar.writing import format_meaning_tree, format_rule, format_settings
from semlat.lattice.symbols import normalize_word
from semlat.learning.grammar.classification import Profile, propose_tree, resolve_tree
from semlat.learning.grammar.ecgi import Automaton, Edits
from semlat.learning.grammar.examples import Splitter, Unit, split_written_words
from semlat.learning.grammar.local import Token, build_local_rules, estimate_discount

INTENT = "intent"
"""The feature of a sentence's meaning that holds its tag."""

_LEVELS = ("sentence", "phrase", "word")
_SENTENCE, _WORD, _VALUE_WORD = (Category(f"{HIDDEN}any {x}") for x in ("intent", "word", "value"))
"""No tag has a space in its name, so these are not the start of its local grammar."""
_RESERVED_TAGS = (INTENT, "tags")
_LIST_COVERAGE = 0.98
"""The fraction of a slot's unseen values that its list is assumed to contain."""
_OOV_WORD_PROBABILITY = 0.001
_OTHER_CONTEXT_COUNT = 0.05
"""A word's count inside slots if it was seen only outside them, and vice versa."""
_MAX_ERROR_FRACTION = 0.25
_MAX_ERROR_PROBABILITY = 0.001
"""Keeps a correction's cost above the default tolerance, even for a small vocabulary."""

_Strings = list[tuple[Token, ...]]


@dataclass(frozen=True)
class Learned:
    """A grammar's rules, in sections that each have a heading."""

    settings: Definition
    sections: Mapping[str, Sequence[Rule]]

    @property
    def definition(self) -> Definition:
        return replace(
            self.settings, rules=[rule for rules in self.sections.values() for rule in rules]
        )

    def grammar(self) -> Grammar:
        """Compile the rules."""
        return Grammar(self.definition)

    def save(self, path: PathLike) -> None:
        """Write the grammar to `path` as `.fcfg`, with a comment above each section."""
        lines = [*format_settings(self.settings), ""]
        lines += ["# The classification tree. A target stands for all below it; edit it freely."]
        lines += format_meaning_tree(self.settings.tree)
        for heading, rules in self.sections.items():
            lines += ["", f"# {heading}", *map(format_rule, rules)]
        write_grammar(path, "\n".join([*lines, ""]))


def learn(
    examples: Iterable[Unit],
    *,
    lists: Mapping[str, Iterable[str]] | None = None,
    vocabulary: Iterable[str] = (),
    tree: MeaningTree | None = None,
    strict: bool = False,
    open_slots: bool = False,
    split: Splitter = split_written_words,
) -> Learned:
    """Learn a grammar from tagged sentences.

    Case does not distinguish words. Each word has its most frequent spelling in `examples`, or else
    in `lists`, or else in `vocabulary`.

    Args:
        examples: Sentences from `read_examples`. Empty ones are skipped.
        lists: More values for slots, by tag.
        vocabulary: More words that may occur anywhere.
        tree: The classification tree. By default one is proposed.
        strict: Whether to omit the error rules. Otherwise the grammar has a likelihood floor, which
            rejects word strings that only those rules explain.
        open_slots: Whether a slot's value may have any word.
        split: Splits the phrases of `lists` into words.

    Raises:
        SemlatError: If there are no examples, or both `strict` and `open_slots` are set.
        InputError: If `lists` or `tree` names a tag that no example has, or two tags clash.
    """
    if not (examples := [example for example in examples if example.parts]):
        raise SemlatError("there are no examples to learn from")
    if strict and open_slots:
        raise SemlatError("a strict grammar cannot have open slots")
    phrases_by_tag = {
        tag: [words for phrase in phrases if (words := split(phrase))]
        for tag, phrases in (lists or {}).items()
    }
    vocabulary = list(vocabulary)
    spellings = (
        _choose_spellings(vocabulary)
        | _choose_spellings(word for phrase in chain(*phrases_by_tag.values()) for word in phrase)
        | _choose_spellings(word for example in examples for word in example.words)
    )
    examples = [_normalize_unit(example) for example in examples]
    corpus = _Corpus(examples)
    list_values = {
        corpus.get_slot_name(tag): {tuple(map(normalize_word, phrase)) for phrase in phrases}
        for tag, phrases in phrases_by_tag.items()
    }
    sections = {
        "Sentences": [
            Rule(
                Category(_SENTENCE.name, {INTENT: tag}),
                (Category(name),),
                len(corpus.strings[name]) / len(examples),
            )
            for tag, name in corpus.intents.items()
        ]
    }
    edits = Edits()
    for name, strings in corpus.strings.items():
        is_slot = strip_layer(name) != name
        any_word = None if strict else _VALUE_WORD if is_slot else _WORD
        category_sections, category_edits = _build_sections(
            name, strings, list_values.get(name, set()), any_word
        )
        sections |= category_sections
        edits = edits if is_slot else Edits(*map(sum, zip(edits, category_edits, strict=True)))

    errors = floor = None
    if not strict:
        outside_counts = Counter(
            x for example in examples for x in example.parts if isinstance(x, str)
        )
        values = {tuple(span.words) for example in examples for span in example.spans}
        inside_counts = Counter(
            word for value in values.union(*list_values.values()) for word in value
        )
        words = sorted({*outside_counts, *inside_counts, *map(normalize_word, vocabulary)})
        sections["Any word outside the slots"] = _build_unigram_rules(
            _WORD, words, outside_counts, inside_counts
        )
        if values:
            unknown = [Rule(_VALUE_WORD, (ANY_WORD,), _OOV_WORD_PROBABILITY)] * open_slots
            sections["Any word of a value"] = (
                _build_unigram_rules(_VALUE_WORD, words, inside_counts, outside_counts) + unknown
            )
        probabilities = (count / max(edits.tokens, 1) / len(words) for count in edits[1:])
        missing, wrong, extra = (
            _round_probability(min(x, _MAX_ERROR_PROBABILITY)) for x in probabilities
        )
        errors = Errors(missing, wrong, extra, _MAX_ERROR_FRACTION)
        floor = Floor.estimate((word for example in examples for word in example.words), len(words))

    tree = resolve_tree(tree, corpus.strings) if tree else propose_tree(corpus.compute_profiles())
    settings = Definition(_SENTENCE, (), errors, False, tree, _LEVELS[0], floor)
    return Learned(
        settings,
        {
            heading: [_finalize_rule(rule, spellings) for rule in rules]
            for heading, rules in sections.items()
            if rules
        },
    )


def _choose_spellings(words: Iterable[str]) -> dict[str, str]:
    """Map each normalized word to its most frequent spelling. The first seen wins a tie."""
    return {normalize_word(word): word for word, _ in reversed(Counter(words).most_common())}


def _normalize_unit(unit: Unit) -> Unit:
    parts = (normalize_word(x) if isinstance(x, str) else _normalize_unit(x) for x in unit.parts)
    return Unit(unit.tag, tuple(parts))


def _finalize_rule(rule: Rule, spellings: Mapping[str, str]) -> Rule:
    """Restore the spelling of the rule's words, and round its weight."""
    rhs = tuple(spellings.get(x, x) if isinstance(x, str) else x for x in rule.rhs)
    return rule._replace(rhs=rhs, weight=_round_probability(rule.weight or 0))


def _build_sections(
    name: str, strings: _Strings, list_values: set[tuple[str, ...]], any_word: Category | None
) -> tuple[dict[str, list[Rule]], Edits]:
    """Return one category's rules by heading, and the edit counts of its automaton.

    As in a Pitman-Yor process, each occurrence of a phrase counts for the lexicon, less a discount
    that is reserved for unseen phrases. The local grammar is trained on each distinct phrase once.
    """
    tag, _, level = name.partition(" @")
    phrase_counts = Counter(
        string for string in strings if not any(isinstance(x, Category) for x in string)
    )
    discount = estimate_discount(phrase_counts.values())
    lexicon = {
        x: (count - discount) / len(strings)
        for x, count in phrase_counts.most_common()
        if level or count > 1
    }
    remaining_mass = 1 - sum(lexicon.values())
    for phrase in sorted(list_values):
        lexicon[phrase] = lexicon.get(phrase, 0.0) + remaining_mass * _LIST_COVERAGE / len(
            list_values
        )
    lexicalised = sum(lexicon.values())

    title = f"{level}:{tag}" if level else tag
    lexicon_symbol = Category(f"{HIDDEN}{title} lexicon")
    start = Category(f"{HIDDEN}{title}")
    automaton = Automaton(
        [*phrase_counts, *(string for string in strings if string not in phrase_counts)]
    )
    alternatives = ((lexicon_symbol, lexicalised), (start, 1 - lexicalised))
    sections = {
        f"{title}: the probabilities that it is ready-made and that it is built": [
            Rule(Category(name), (symbol,), probability, tag if level else None)
            for symbol, probability in alternatives
            if probability
        ],
        f"{title}: lexicon": [
            Rule(lexicon_symbol, x, weight / lexicalised) for x, weight in lexicon.items()
        ],
        f"{title}: local grammar": build_local_rules(start, automaton, any_word),
    }
    return sections, automaton.edits


def _build_unigram_rules(
    symbol: Category, words: Sequence[str], context_counts: Counter[str], other_counts: Counter[str]
) -> list[Rule]:
    """Return the back-off rules for words new to a category; square roots flatten the counts."""
    counts = [
        math.sqrt(context_counts[word]) or (_OTHER_CONTEXT_COUNT if word in other_counts else 1.0)
        for word in words
    ]
    total = sum(counts)
    return [Rule(symbol, (word,), count / total) for word, count in zip(words, counts, strict=True)]


class _Corpus:
    """The examples, segmented: for each category, its units as strings of words and categories."""

    def __init__(self, examples: Sequence[Unit]) -> None:
        self.intents = _make_identifiers((example.tag for example in examples), ())
        depths: dict[str, int] = {}
        units = [(span, 1) for example in examples for span in example.spans]
        for unit, depth in units:  # breadth first, so a tag's level is the highest that it has
            depths.setdefault(unit.tag, depth)
            units += [(span, depth + 1) for span in unit.spans]
        self._slots = {
            tag: qualify_name(
                _LEVELS[depth] if (depth := depths[tag]) < len(_LEVELS) else f"level{depth + 1}",
                name,
            )
            for tag, name in _make_identifiers(depths, _RESERVED_TAGS).items()
        }
        self.strings: dict[str, _Strings] = defaultdict(list)
        symbols = {tag: _Symbol(name) for tag, name in self._slots.items()}
        named_units = [(self.intents[x.tag], x) for x in examples] + [
            (self._slots[x.tag], x) for x, _ in units
        ]
        for name, unit in named_units:
            self.strings[name].append(
                tuple(x if isinstance(x, str) else symbols[x.tag] for x in unit.parts)
            )

    def get_slot_name(self, tag: str) -> str:
        if tag not in self._slots:
            raise InputError(f"no example has the tag {tag}{format_suggestion(tag, self._slots)}")
        return self._slots[tag]

    def compute_profiles(self) -> dict[str, dict[str, Profile]]:
        profiles = {name: Profile() for name in self.strings}
        for name, strings in self.strings.items():
            for string in strings:
                profiles[name].update(string)
                for before, token, after in zip(
                    (None, *string), string, (*string[1:], None), strict=False
                ):
                    if isinstance(token, Category):
                        profiles[token.name].update((("before", before), ("after", after)))
        levels: dict[str, dict[str, Profile]] = defaultdict(dict)
        for name, profile in profiles.items():
            levels[name.partition(" @")[2] or _LEVELS[0]][name] = profile
        return levels


class _Symbol(Category):
    """A category with no features, which is therefore hashable."""

    __slots__ = ()

    def __hash__(self) -> int:
        return hash(self.name)


def _make_identifiers(tags: Iterable[str], reserved: Sequence[str]) -> dict[str, str]:
    """Map each tag to a name that a target can give unquoted: `to.city` becomes `to_city`."""
    names: dict[str, str] = {}
    tag_by_name: dict[str, str] = {}
    for tag in dict.fromkeys(tags):
        name = re.sub(rf"(?:(?!{LETTER}|-).)+", "_", tag, flags=re.DOTALL)
        name = f"_{name}" if name in reserved or not re.match(rf"(?!\d){LETTER}", name) else name
        if (other := tag_by_name.setdefault(normalize_word(name).strip("_"), tag)) != tag:
            raise InputError(f"the tags {other!r} and {tag!r} differ only in case or punctuation")
        names[tag] = name
    return names


def _round_probability(probability: float) -> float:
    return float(f"{probability:.4g}")
