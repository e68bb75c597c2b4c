"""NLTK's `.cfg`, `.pcfg` and `.fcfg`, with weights, tags and directives added."""

import bisect
import dataclasses
import datetime
import functools
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from semlat.errors import InputError, check_version
from semlat.files import find_existing_file
from semlat.grammar.builtins import (
    build_list_rules,
    build_text_rules,
    check_rule_count,
)
from semlat.grammar.floor import Floor
from semlat.grammar.hierarchy import MAX_HEIGHT, MeaningTree
from semlat.grammar.model import (
    DEFAULT_LANGUAGE,
    Category,
    Definition,
    Errors,
    Expansion,
    Rule,
    build_subsumption_rules,
    ensure_qualified,
    qualify_name,
    stack_layers,
)
from semlat.grammar.readers.features import QUOTED_NAME, CategoryReader, unescape_text
from semlat.grammar.readers.phrases import read_phrases
from semlat.grammar.readers.scanner import LETTER, MAX_NESTING, Scanner
from semlat.grammar.readers.wordnet import read_noun_tree
from semlat.grammar.types.builtin_type import build_type_rules

FORMAT_VERSION = 1
VERSION_COMMENT = "# semlat grammar, format "
"""Starts a grammar that semlat wrote. It is a comment, so that NLTK passes over it."""

_VERSION = re.compile(rf"\s*{VERSION_COMMENT}(\d{{1,9}})")
_BLANK = re.compile(r"(?:[^\S\n]+|\\[^\S\n]*\n|#.*)+")
_PLAIN_NAME = re.compile(rf"(?:{LETTER}|/)(?:{LETTER}+|[/^<>]|-(?!>))*")
_ONLY_WORDS = re.compile(r"""(\w+) *->((?:[ |]*(?:'[^'"|\n]*'|"[^'"|\n]*"))+) *\n""")
"""A whole line at once, for speed on long lists."""
_ARROW = re.compile("->|→")
_TERMINAL = re.compile(r"""'([^'\n]*)'|"([^"\n]*)"|‘([^’\n]*)’|“([^”\n]*)”""")  # noqa: RUF001
_WEIGHT = re.compile(r"\[\s*((?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)\s*\]")
_TAG = re.compile(r"\{((?:\\.|[^\\}\n])*)\}")
_DIRECTIVE = re.compile(r"%\s*(\w+)")
_REST_OF_LINE = re.compile(r".*")
_USAGE = {
    "start": "%start CATEGORY",
    "layer": "%layer NAME",
    "subsumes": "%subsumes CATEGORY CATEGORY...",
    "kinds": "%kinds CATEGORY CATEGORY...",
    "opposite": "%opposite CATEGORY CATEGORY...",
    "wordnet": "%wordnet CATEGORY NOUN[.SENSE] [DEPTH]",
    "weights": "%weights absolute",
    "list": "%list CATEGORY FILE",
    "text": "%text CATEGORY",
    "number": "%number CATEGORY LOW HIGH",
    "builtin": "%builtin CATEGORY TYPE[?NAME=VALUE;...]",
    "language": "%language TAG",
    "errors": "%errors missing=P wrong=P extra=P",
    "floor": "%floor LOG_RATIO P [WORD P]...",
}


def read_nltk(
    text: str, path: Path, encoding: str, today: datetime.date | None = None
) -> Definition:
    """Parse a grammar. In `.cfg` and `.pcfg`, which have no features, `/` is part of a name."""
    has_features = path.suffix.lower() not in (".cfg", ".pcfg")
    return _Reader(text, has_features, today).read(path.parent, encoding)


def read_rule(line: str) -> Rule:
    """Parse one line that `writing.format_rule` wrote."""
    return _Reader(line, has_features=True).read_rules()[0]


def read_category(text: str) -> Category:
    scanner = Scanner(text, _BLANK)
    category = CategoryReader(scanner).read_category()
    if not scanner.is_finished:
        raise scanner.make_expected_error("the end of the category")
    return category


def read_alternatives(text: str) -> list[Category]:
    """Parse categories that are separated by `|`."""
    scanner = Scanner(text.strip(), _BLANK)
    categories = [CategoryReader(scanner).read_category()]
    while scanner.accept("|"):
        categories.append(CategoryReader(scanner).read_category())
    if not scanner.is_finished:
        raise scanner.make_expected_error("`|` or the end")
    return categories


def read_meaning_tree(text: str, path: Path, encoding: str) -> MeaningTree:
    """Parse the meaning tree of a grammar, or of a file with only `%kinds` and `%opposite`."""
    return _Reader(text, has_features=True).read_lines(path.parent, encoding)


@dataclasses.dataclass
class _Layer:
    name: str
    rules: list[Rule] = dataclasses.field(default_factory=list)
    hyponyms: dict[str, list[str]] = dataclasses.field(default_factory=dict)


class _Reader:
    def __init__(self, text: str, has_features: bool, today: datetime.date | None = None) -> None:
        self._today = today
        self._language = DEFAULT_LANGUAGE
        self._has_types = False
        self._scanner = Scanner(text, _BLANK)
        self._categories = CategoryReader(self._scanner) if has_features else None
        self._layers = [_Layer("")]
        self._start: Category | None = None
        self._errors: Errors | None = None
        self._floor: Floor | None = None
        self._normalised = True
        self._directive_offset = 0
        self._trees: list[tuple[int, MeaningTree]] = []
        """Each with the offset of its directive."""

    def read_lines(self, directory: Path, encoding: str) -> MeaningTree:
        scanner = self._scanner
        if version := _VERSION.match(scanner.text):
            check_version(int(version[1]), FORMAT_VERSION, "this grammar")
        while not scanner.is_finished:
            if line := scanner.match(_ONLY_WORDS):
                lhs = Category(line[1])
                choices = line[2].replace("'", " ").replace('"', " ")
                self._add_rules([Rule(lhs, tuple(choice.split())) for choice in choices.split("|")])
                continue
            if scanner.is_at("%"):
                self._read_directive(directory, encoding)
            elif not scanner.is_at("\n"):
                self._add_rules(self.read_rules())
            if not (scanner.accept("\n") or scanner.is_finished):
                raise scanner.make_expected_error(
                    "a category, a quoted word, `|` or the line's end"
                )
        return self._merge_trees()

    def _add_rules(self, rules: list[Rule]) -> None:
        self._layers[-1].rules += rules
        self._start = self._start or Category(rules[0].lhs.name)

    def _merge_trees(self) -> MeaningTree:
        """Merge and validate the trees. On an error, bisection finds the directive at fault."""

        def merge_prefix(count: int) -> MeaningTree | InputError:
            try:
                return MeaningTree.union([tree for _, tree in self._trees[:count]])
            except InputError as error:
                return error

        if isinstance(merged := merge_prefix(len(self._trees)), MeaningTree):
            return merged
        counts = range(len(self._trees))
        invalid_count = bisect.bisect(
            counts, False, key=lambda count: isinstance(merge_prefix(count), InputError)
        )
        raise self._scanner.make_error(
            str(merge_prefix(invalid_count)), self._trees[invalid_count - 1][0]
        )

    def read(self, directory: Path, encoding: str) -> Definition:
        tree = self.read_lines(directory, encoding)
        top, *lower = self._layers
        if not top.rules or self._start is None:
            raise InputError("the grammar has no rules, or none that is a start")
        rules = top.rules + build_subsumption_rules(top.rules, top.hyponyms)
        for layer in lower:
            rules = stack_layers(
                rules,
                layer.rules + build_subsumption_rules(layer.rules, layer.hyponyms),
                layer.name,
            )
        if top.name and ":" in self._scanner.text:
            rules = [
                rule._replace(
                    lhs=self._strip_top_layer(rule.lhs),
                    rhs=tuple(
                        part if isinstance(part, str) else self._strip_top_layer(part)
                        for part in rule.rhs
                    ),
                )
                for rule in rules
            ]
        if not self._normalised:
            _check_absolute_weights(rules)
        start = self._strip_top_layer(self._start)
        return Definition(
            start,
            rules,
            self._errors,
            self._normalised,
            tree,
            top.name,
            self._floor,
            self._language,
        )

    def _strip_top_layer(self, category: Category) -> Category:
        """Remove the top layer's name from `category`, since its symbols are unqualified."""
        return category._replace(
            name=category.name.removesuffix(qualify_name(self._layers[0].name, ""))
        )

    def read_rules(self) -> list[Rule]:
        scanner = self._scanner
        word = scanner.match(_TERMINAL) if len(self._layers) > 1 else None
        lhs = Category(word[word.lastindex or 0]) if word else self._read_category()
        scanner.require(_ARROW, "`->`")
        rules = []
        while True:
            rhs = self._read_expansion()
            tag = scanner.match(_TAG)
            weight = scanner.match(_WEIGHT)
            if weight and not float(weight[1]) < 1e30:
                raise scanner.make_error("this weight is too large", weight.start())
            rules.append(
                Rule(
                    lhs,
                    rhs,
                    float(weight[1]) if weight else None,
                    unescape_text(tag[1]) if tag else None,
                )
            )
            if not scanner.accept("|"):
                return rules

    def _read_expansion(self) -> Expansion:
        scanner = self._scanner
        parts: list[Category | str] = []
        while not (scanner.is_at(("\n", "|", "[", "{")) or scanner.is_finished):
            if word := scanner.match(_TERMINAL):
                parts += word[word.lastindex or 0].split()
            elif scanner.is_at(("'", '"')):
                raise scanner.make_error("this quotation mark is never closed")
            else:
                parts.append(self._read_category())
        return tuple(parts)

    def _read_category(self) -> Category:
        if self._categories:
            return self._categories.read_category()
        if name := self._scanner.match(_PLAIN_NAME):
            return Category(name[0])
        return Category(
            unescape_text(self._scanner.require(QUOTED_NAME, "a category or a quoted word")[1])
        )

    def _read_directive(self, directory: Path, encoding: str) -> None:
        scanner = self._scanner
        begin = self._directive_offset = scanner.offset
        name = scanner.require(_DIRECTIVE, "a directive")[1]
        if name not in _USAGE:
            raise scanner.make_error(f"%{name} is not one of %{', %'.join(_USAGE)}", begin)
        if name == "start":
            self._start = self._read_category()
            return
        names = self._read_names() if name in ("kinds", "opposite") else None
        try:
            rest = scanner.require(_REST_OF_LINE, "")[0]
            self._apply_directive(
                name, names or shlex.split(rest, comments=True), directory, encoding
            )
            check_rule_count(self._layers[-1].rules)
        except (ValueError, TypeError):
            raise scanner.make_error(f"expected `{_USAGE[name]}`", begin) from None
        except InputError as error:
            raise scanner.make_error(str(error), begin) from None

    def _read_names(self) -> list[str]:
        names = []
        while not (self._scanner.is_at("\n") or self._scanner.is_finished):
            names.append(self._read_category().name)
        return names

    def _add_tree(self, tree: MeaningTree, subsumes: bool = False) -> None:
        layer = self._layers[-1]
        for parent, children in tree.kinds.items() if subsumes else ():
            layer.hyponyms.setdefault(parent, []).extend(children)
        if len(self._layers) > 1:
            tree = tree.with_renamed_categories(functools.partial(ensure_qualified, layer.name))
        tree = tree.with_renamed_categories(lambda name: self._strip_top_layer(Category(name)).name)
        self._trees.append((self._directive_offset, tree))

    def _add_type(self, category: str, uri: str) -> None:
        self._has_types = True
        self._layers[-1].rules += build_type_rules(category, uri, self._language, self._today)

    def _apply_directive(
        self, name: str, arguments: Sequence[str], directory: Path, encoding: str
    ) -> None:
        layer = self._layers[-1]
        match name, arguments:
            case "layer", _ if len(self._layers) == MAX_NESTING:
                raise InputError(f"layers are nested past the limit of {MAX_NESTING}")
            case "layer", [title] if all(title != other.name for other in self._layers):
                if layer.rules:
                    self._layers.append(_Layer(title))
                else:  # the top layer may be named too
                    layer.name = title
            case "subsumes" | "kinds", [parent, _, *_]:
                self._add_tree(MeaningTree({parent: arguments[1:]}), name == "subsumes")
            case "opposite", [_, _, *_]:
                self._add_tree(MeaningTree({}, [arguments]))
            case "wordnet", [category, sense, *depth] if len(depth) <= 1:
                rules, tree = read_noun_tree(
                    category, sense, int(depth[0]) if depth else MAX_HEIGHT
                )
                layer.rules += rules
                self._add_tree(tree, subsumes=True)
            case "weights", ["absolute"]:
                self._normalised = False
            case "list", [category, file]:
                path = find_existing_file(directory / file) or directory / file
                layer.rules += build_list_rules(category, read_phrases(path, encoding, category))
            case "text", [category]:
                layer.rules += build_text_rules(category)
            case "number", [category, low, high]:
                bounds = [int(bound.replace(",", "")) for bound in (low, high)]
                self._add_type(category, "number?min={};max={}".format(*bounds))
            case "builtin", [category, uri]:
                self._add_type(category, uri)
            case "language", [_] if self._has_types:
                raise InputError("%language must come before %builtin and %number")
            case "language", [tag]:
                self._language = tag
            case "errors", _:
                self._errors = Errors.parse(" ".join(arguments))
            case "floor", _:
                self._floor = Floor.parse(arguments)
            case _:
                raise ValueError


def _check_absolute_weights(rules: Sequence[Rule]) -> None:
    for rule in rules:
        if rule.weight is None or (rule.weight > 1 and len(rule.daughters) == len(rule.rhs)):
            raise InputError(
                f"under `%weights absolute` each rule of {rule.lhs.name} needs a weight, "
                "which is at most 1 unless it reads a word"
            )
