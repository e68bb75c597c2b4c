"""Writing a grammar in the native `.fcfg` notation."""

import functools
import re
import shlex
from collections.abc import Iterator, Mapping

from semlat.grammar.hierarchy import MeaningTree
from semlat.grammar.model import (
    DEFAULT_LANGUAGE,
    SLASH,
    TYPE,
    Category,
    Definition,
    Features,
    Join,
    Rule,
    Shared,
    Spoken,
    Value,
    Variable,
)
from semlat.grammar.readers.features import NAME
from semlat.grammar.readers.nltk import FORMAT_VERSION, VERSION_COMMENT


def format_definition(definition: Definition) -> str:
    lines = [*format_settings(definition), *format_meaning_tree(definition.tree)]
    return "\n".join([*lines, *map(format_rule, definition.rules), ""])


def format_settings(definition: Definition) -> Iterator[str]:
    yield f"{VERSION_COMMENT}{FORMAT_VERSION}"
    yield f"%start {format_category(definition.start)}"
    if definition.language != DEFAULT_LANGUAGE:
        yield f"%language {shlex.quote(definition.language)}"
    if definition.top_level:
        yield f"%layer {shlex.quote(definition.top_level)}"
    if not definition.normalised:
        yield "%weights absolute"
    if errors := definition.errors:
        yield "%errors " + " ".join(
            f"{kind}={probability!r}" for kind, probability in vars(errors).items() if probability
        )
    if definition.floor:
        yield f"%floor {definition.floor.format_arguments()}"


def format_meaning_tree(tree: MeaningTree) -> Iterator[str]:
    groups = [("kinds", [parent, *children]) for parent, children in tree.kinds.items()]
    for directive, names in (*groups, *(("opposite", group) for group in tree.opposed)):
        yield " ".join([f"%{directive}", *(format_category(Category(name)) for name in names)])


def format_rule(rule: Rule) -> str:
    parts = [format_category(rule.lhs), "->"]
    parts += [
        _quote_terminal(part) if isinstance(part, str) else format_category(part)
        for part in rule.rhs
    ]
    if rule.tag is not None:
        parts.append(f"{{{_escape_text(rule.tag, '}')}}}")
    if rule.weight is not None:
        parts.append(f"[{rule.weight!r}]")
    return " ".join(parts)


def format_category(category: Category) -> str:
    name = _format_name(category.name)
    return name + _format_structure(category.features) if category.features else name


@functools.lru_cache(maxsize=4096)
def _format_name(name: str) -> str:
    base_name, _, level = name.partition(" @")
    if NAME.fullmatch(base_name) and NAME.fullmatch(level):
        return f"{level}:{base_name}"
    return name if NAME.fullmatch(name) else f"<{_escape_text(name, '>')}>"


def _quote_terminal(word: str) -> str:
    """Choose quotation marks that `word` lacks, since terminals have no escape syntax."""
    return f"'{word}'" if "'" not in word else f'"{word}"' if '"' not in word else f"“{word}”"


def _format_structure(features: Features) -> str:
    ordered = sorted(features, key=lambda name: name in (TYPE, SLASH))
    return f"[{', '.join(f'{name}={_format_value(features[name])}' for name in ordered)}]"


def _format_value(value: Value) -> str:
    match value:
        case Variable(name):
            return f"?{name}"
        case Shared(name, features):
            return f"({name}){_format_structure(features)}"
        case Join("<>", parts):
            pieces = (part if isinstance(part, str) else _format_value(part) for part in parts)
            return f"<{''.join(pieces)}>"
        case Join(brackets, parts):
            return f"{brackets[0]}{' + '.join(map(_format_value, parts))}{brackets[1]}"
        case Spoken(_, type_uri) if type_uri:
            return f"$<{type_uri}>"
        case Spoken(as_number):
            return "$number" if as_number else "$words"
        case Mapping():
            return _format_structure(value)
        case str():
            return "'" + _escape_text(value, "'") + "'"
    return f"{value:.15f}" if isinstance(value, float) else repr(value)


def _escape_text(text: str, closer: str) -> str:
    return re.sub(rf"[\\{closer}]", r"\\\g<0>", text).replace("\n", r"\n")
