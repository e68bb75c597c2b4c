"""ECMAScript's values, conversions, operators and library functions, with size limits."""

from __future__ import annotations

import enum
import functools
import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from semlat.errors import InputError

MAX_LENGTH = 10_000
"""Of a string or an array."""
MAX_DEPTH = 100
"""Of an expression or a value."""
MAX_VALUE_COUNT = 100_000
MAX_MAGNITUDE = 2**53 - 1
"""Above it, floating-point arithmetic would change an integer's digits."""

_INTEGER = re.compile(r"\s*([-+]?[0-9]+)")
_DECIMAL = re.compile(r"\s*([-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)\s*")

Span = tuple[int, int]


class LimitError(InputError):
    """A tag or its value exceeds a limit."""


class _Undefined(enum.Enum):
    UNDEFINED = "undefined"


UNDEFINED = _Undefined.UNDEFINED


class Value(NamedTuple):
    content: Any
    """A scalar, None for null, UNDEFINED, or a dict or list of `Value`."""
    span: Span | None = None
    """The words that it was computed from."""


def merge_spans(values: Iterable[Value]) -> Span | None:
    spans = [value.span for value in values if value.span]
    return (min(span[0] for span in spans), max(span[1] for span in spans)) if spans else None


def import_json(data: Any, span: Span) -> Value:
    if isinstance(data, Mapping):
        return Value({key: import_json(item, span) for key, item in data.items()}, span)
    if isinstance(data, list):
        return Value([import_json(item, span) for item in data], span)
    return Value(data, span)


def export_json(root: Any) -> Any:
    """Copy a `Value.content` as `JSON.stringify` does.

    Raises:
        LimitError: If it is cyclic or too deep, or shared parts expand to too many values.
    """
    value_count = 0

    def copy_content(content: Any, depth: int) -> Any:
        nonlocal value_count
        value_count += 1
        if depth > MAX_DEPTH:
            raise LimitError(f"a tag's value is nested past the limit of {MAX_DEPTH}")
        if value_count > MAX_VALUE_COUNT:
            raise LimitError(f"a tag's value is past the limit of {MAX_VALUE_COUNT:,} values")
        if isinstance(content, dict):
            value_count += len(content)
            items = (item for item in content.items() if item[1].content is not UNDEFINED)
            return {key: copy_content(value.content, depth + 1) for key, value in items}
        if isinstance(content, list):
            return [copy_content(value.content, depth + 1) for value in content]
        is_nan = isinstance(content, float) and math.isnan(content)
        return None if is_nan or content is UNDEFINED else content

    return copy_content(root, 0)


def check_length(length: int) -> None:
    if length > MAX_LENGTH:
        raise LimitError(
            f"a tag's string or array has length {length:,}, past the limit of {MAX_LENGTH:,}"
        )


def normalize_result(content: Any) -> Any:
    """Check a computed `content` against the limits, and convert an integral float to an int."""
    if isinstance(content, str | list):
        check_length(len(content))
    elif isinstance(content, float):
        if abs(content) > MAX_MAGNITUDE:
            raise LimitError(f"a tag's number {content:g} is past the limit of {MAX_MAGNITUDE:,}")
        return int(content) if content.is_integer() else float(content)
    return content


def convert_to_boolean(content: Any) -> bool:
    if isinstance(content, dict | list):
        return True
    is_nan = isinstance(content, float) and math.isnan(content)
    return bool(content) and content is not UNDEFINED and not is_nan


def convert_to_string(content: Any) -> str:
    if isinstance(content, list):
        return _join_items(export_json(content), ",")
    return _format_json("undefined" if content is UNDEFINED else content)


def convert_to_number(content: Any = 0) -> float:
    if content is None or isinstance(content, int | float):
        return float(content or 0)
    text = convert_to_string(content).strip() or "0"
    return float(text) if _DECIMAL.fullmatch(text) else math.nan


def _format_json(data: Any) -> str:
    if isinstance(data, list):
        return _join_items(data, ",")
    if isinstance(data, dict):
        return "[object Object]"
    if isinstance(data, bool) or data is None:
        return "null" if data is None else str(data).lower()
    if isinstance(data, float):
        return "NaN" if math.isnan(data) else np.format_float_positional(data, trim="-")
    return str(data)


def _join_items(items: list[Any], separator: str) -> str:
    texts = ["" if item is None else _format_json(item) for item in items]
    check_length(sum(map(len, texts)) + len(separator) * (len(texts) - 1))
    return separator.join(texts)


def get_type_name(content: Any) -> str:
    names = {bool: "boolean", int: "number", float: "number", str: "string"}
    return "undefined" if content is UNDEFINED else names.get(type(content), "object")


def _add_values(left: Any, right: Any) -> Any:
    if isinstance(left, str | dict | list) or isinstance(right, str | dict | list):
        return convert_to_string(left) + convert_to_string(right)
    return convert_to_number(left) + convert_to_number(right)


def _are_identical(left: Any, right: Any) -> bool:
    if isinstance(left, dict | list):
        return left is right
    return get_type_name(left) == get_type_name(right) and bool(left == right)


def _are_equal(left: Any, right: Any) -> bool:
    null_flags = [operand is None or operand is UNDEFINED for operand in (left, right)]
    if any(null_flags):
        return all(null_flags)
    if get_type_name(left) == get_type_name(right):
        return _are_identical(left, right)
    return _compare_values(operator.eq, left, right)


def _compare_values(compare: Callable[[Any, Any], bool], left: Any, right: Any) -> bool:
    are_text = isinstance(left, str | dict | list) and isinstance(right, str | dict | list)
    convert = convert_to_string if are_text else convert_to_number
    return compare(convert(left), convert(right))


def _wrap_numeric(function: Callable[..., float], arity: int | None) -> Callable[..., float]:
    """Convert the arguments to numbers. An undefined result, as of division by 0, is NaN."""

    def apply_function(*arguments: Any) -> float:
        numbers = [convert_to_number(argument) for argument in arguments[:arity]]
        if len(numbers) < (arity or 1) or any(map(math.isnan, numbers)):
            return math.nan
        try:
            return float(function(*numbers))
        except (ValueError, ZeroDivisionError):
            return math.nan
        except OverflowError:
            return math.inf

    return apply_function


def _parse_integer(text: Any = UNDEFINED, *_: Any) -> float:
    match = _INTEGER.match(convert_to_string(text))
    return float(match[1]) if match else math.nan


def _parse_float(text: Any = UNDEFINED, *_: Any) -> float:
    match = _DECIMAL.match(convert_to_string(text))
    return float(match[1]) if match else math.nan


BINARY_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": _add_values,
    "-": _wrap_numeric(operator.sub, 2),
    "*": _wrap_numeric(operator.mul, 2),
    "/": _wrap_numeric(operator.truediv, 2),
    "%": _wrap_numeric(math.fmod, 2),
    "==": _are_equal,
    "===": _are_identical,
    "!=": lambda left, right: not _are_equal(left, right),
    "!==": lambda left, right: not _are_identical(left, right),
    "<": functools.partial(_compare_values, operator.lt),
    "<=": functools.partial(_compare_values, operator.le),
    ">": functools.partial(_compare_values, operator.gt),
    ">=": functools.partial(_compare_values, operator.ge),
}
UNARY_OPERATORS: dict[str, Callable[[Any], Any]] = {
    "-": _wrap_numeric(operator.neg, 1),
    "+": convert_to_number,
    "!": lambda operand: not convert_to_boolean(operand),
    "typeof": get_type_name,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "parseInt": _parse_integer,
    "parseFloat": _parse_float,
    "Number": lambda content=0, *_: convert_to_number(content),
    "String": lambda content="", *_: convert_to_string(content),
    "Boolean": lambda content=False, *_: convert_to_boolean(content),
    "Math.abs": _wrap_numeric(abs, 1),
    "Math.floor": _wrap_numeric(math.floor, 1),
    "Math.ceil": _wrap_numeric(math.ceil, 1),
    "Math.round": _wrap_numeric(lambda number: math.floor(number + 0.5), 1),
    "Math.pow": _wrap_numeric(math.pow, 2),
    "Math.min": _wrap_numeric(lambda *numbers: min(numbers), None),
    "Math.max": _wrap_numeric(lambda *numbers: max(numbers), None),
}
METHODS = (
    *("toString", "toLowerCase", "toUpperCase", "trim", "replace", "split"),
    *("charAt", "substring", "substr", "slice", "concat", "push", "unshift", "join"),
)


def call_method(name: str, receiver: Any, arguments: list[Value]) -> Any:
    """Call one of `METHODS`. The result is UNDEFINED if the type of `receiver` lacks it."""
    first, second, *_ = [argument.content for argument in arguments] + [UNDEFINED] * 2
    match name, receiver:
        case "toString", _ if receiver is not UNDEFINED:
            return convert_to_string(receiver)
        case "toLowerCase", str():
            return receiver.lower()
        case "toUpperCase", str():
            return receiver.upper()
        case "trim", str():
            return receiver.strip()
        case "replace", str():
            return _replace_text(receiver, first, convert_to_string(second))
        case "split", str():
            separator = convert_to_string(first)
            return [Value(part) for part in (receiver.split(separator) if separator else receiver)]
        case "charAt", str():
            index = _convert_to_index(first, 0)
            return receiver[index : index + 1] if index >= 0 else ""
        case "substring", str():
            bounds = _convert_to_index(first, 0), _convert_to_index(second, len(receiver))
            return receiver[max(min(bounds), 0) : max(*bounds, 0)]
        case "substr", str():
            length = max(_convert_to_index(second, len(receiver)), 0)
            return receiver[_convert_to_index(first, 0) :][:length]
        case "slice", str() | list():
            return receiver[_convert_to_index(first, 0) : _convert_to_index(second, len(receiver))]
        case "concat", str():
            return receiver + _join_items([convert_to_string(x.content) for x in arguments], "")
        case "concat", list():
            groups = [x.content if isinstance(x.content, list) else [x] for x in arguments]
            check_length(len(receiver) + sum(map(len, groups)))
            return receiver + [item for group in groups for item in group]
        case "push" | "unshift", list():
            index = len(receiver) if name == "push" else 0
            receiver[index:index] = arguments
            check_length(len(receiver))
            return len(receiver)
        case "join", list():
            separator = "," if first is UNDEFINED else convert_to_string(first)
            return _join_items(export_json(receiver), separator)
    return UNDEFINED


class Pattern(NamedTuple):
    """A regular expression literal. The parser allows only those that cannot backtrack."""

    regex: re.Pattern[str]
    is_global: bool


def _replace_text(text: str, pattern: Any, replacement: str) -> str:
    if not isinstance(pattern, Pattern):
        return text.replace(convert_to_string(pattern), replacement, 1)
    parts = pattern.regex.split(text, maxsplit=0 if pattern.is_global else 1)
    return _join_items(parts, replacement)


def _convert_to_index(content: Any, default: int) -> int:
    if content is UNDEFINED:
        return default
    number = convert_to_number(content)
    return 0 if math.isnan(number) else int(max(min(number, MAX_MAGNITUDE), -MAX_MAGNITUDE))
