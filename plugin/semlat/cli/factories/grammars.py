"""Building grammars, targets and recognisers from options."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from semlat.cli.options import GrammarFileOptions, GrammarSearchOptions
from semlat.errors import InputError, SemlatError
from semlat.grammar.grammar import Grammar, load_grammar
from semlat.grammar.model import Atom, Errors
from semlat.grammar.readers.phrases import read_phrases
from semlat.grammar.types.definitions import parse_date
from semlat.parallel.documents import get_utterance_id
from semlat.recognition.lattice import Recogniser
from semlat.search.targets import Targets, read_target_ids, read_targets

_Item = TypeVar("_Item")

logger = logging.getLogger(__name__)


def build_grammar(grammar_file: GrammarFileOptions, encoding: str) -> Grammar:
    if grammar_file.grammar is None:
        raise SemlatError("name the grammar with --grammar FILE")
    lists = read_lists(grammar_file.lists, encoding)
    today = None if grammar_file.today is None else parse_date("--today", grammar_file.today)
    grammar = load_grammar(
        grammar_file.grammar, lists=lists, start=grammar_file.start, encoding=encoding, today=today
    )
    return grammar if grammar_file.target is None else grammar.with_target(grammar_file.target)


def read_lists(assignments: list[str] | None, encoding: str) -> dict[str, dict[str, Atom]]:
    """Read each `RULE=FILE`. Several files for one rule are merged."""
    lists: dict[str, dict[str, Atom]] = {}
    for assignment in assignments or ():
        name, _, path = assignment.partition("=")
        if not path:
            raise SemlatError(f"--list takes RULE=FILE, not {assignment!r}")
        name = name.strip().removeprefix("<").removesuffix(">")
        phrases = lists.setdefault(name, {})
        for phrase, value in read_phrases(path, encoding, name).items():
            if phrases.setdefault(phrase, value) != value:
                cause = f"{phrase!r} has the value {value!r}, but {phrases[phrase]!r} in an earlier"
                raise InputError(f"{cause} --list for {name}").add_location(path)
    return lists


def load_targets(path: Path | None, grammar: Grammar | None, encoding: str) -> Targets:
    if path is None:
        return {}
    if grammar is None:
        raise SemlatError("--targets needs a grammar; name it with --grammar FILE")
    return read_targets(path, grammar, encoding)


def warn_unused_targets(
    path: Path | None, encoding: str, utterances: Iterable[_Item]
) -> Iterator[_Item]:
    """Yield `utterances`, then warn about the ids in the targets file that matched none."""
    unused = set(read_target_ids(path, encoding)) if path and path.is_file() else set()
    for utterance in utterances:
        unused.discard(get_utterance_id(utterance))
        yield utterance
    if unused:
        logger.warning("%d of the targets name no utterance, such as %s", len(unused), min(unused))


def parse_errors(grammar_file: GrammarFileOptions) -> Errors | None:
    return None if grammar_file.errors is None else Errors.parse(grammar_file.errors)


def check_threshold(grammar_file: GrammarFileOptions, grammar_search: GrammarSearchOptions) -> None:
    if grammar_search.threshold is not None and (grammar_search.soft or not grammar_file.grammar):
        raise SemlatError("--threshold needs a hard --grammar")


def build_recogniser(
    grammar_file: GrammarFileOptions,
    grammar_search: GrammarSearchOptions,
    tolerance: float | None,
    encoding: str,
) -> Recogniser | None:
    if (grammar_file, grammar_search, tolerance) == (
        GrammarFileOptions(),
        GrammarSearchOptions(),
        None,
    ):
        return None
    check_threshold(grammar_file, grammar_search)
    grammar = build_grammar(grammar_file, encoding)
    return Recogniser(
        grammar,
        soft=grammar_search.soft,
        bonus=grammar_search.bonus,
        tolerance=tolerance,
        threshold=grammar_search.threshold,
        errors=parse_errors(grammar_file),
        search=grammar_search.search.value,
    )
