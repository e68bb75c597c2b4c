"""The exceptions that semlat raises for invalid input, and checks that raise them."""

from collections.abc import Callable, Iterable, Iterator
from types import UnionType
from typing import TypeVar, get_args

_Value = TypeVar("_Value")


class SemlatError(Exception):
    """A problem that the user can fix; the message says how."""


class InputError(SemlatError):
    """One file, line or utterance is invalid. The rest of a run can continue."""

    def __init__(
        self, cause: str, *, line: int | None = None, column: int | None = None, utterance: str = ""
    ) -> None:
        super().__init__(cause)
        self.cause = cause
        self.file = ""
        self.line = line
        self.column = column
        self.utterance = utterance

    def add_location(self, file: object = "", *, utterance: str = "") -> "InputError":
        """Set `file` and `utterance` where they are still empty, and return this error."""
        self.file = self.file or str(file)
        self.utterance = self.utterance or utterance
        return self

    def __str__(self) -> str:
        line = f"line {self.line}" if self.line else ""
        column = f"column {self.column}" if self.column else ""
        utterance = f"utterance {self.utterance}" if self.utterance else ""
        location = ", ".join(part for part in (self.file, line, column, utterance) if part)
        return f"{location}: {self.cause}" if location else self.cause


ErrorHandler = Callable[[InputError], None]


def raise_error(error: InputError) -> None:
    """Raise `error`. This is the default `on_error` handler."""
    raise error


def filter_errors(
    outcomes: Iterable[_Value | InputError], on_error: ErrorHandler
) -> Iterator[_Value]:
    """Yield the `outcomes` that are not errors, and pass the others to `on_error`."""
    for outcome in outcomes:
        if isinstance(outcome, InputError):
            on_error(outcome)
        else:
            yield outcome


def check_type(value: object, expected_type: type | UnionType, parameter: str) -> None:
    """Raise a TypeError that names `parameter` unless `value` is an `expected_type`."""
    if not isinstance(value, expected_type):
        options = get_args(expected_type) or (expected_type,)
        names = " or ".join(option.__name__ for option in options)
        raise TypeError(f"{parameter} must be {names}, got {type(value).__name__}")


def check_size(size: int, limit: int, description: str = "the file") -> None:
    """Raise InputError if `size` exceeds `limit`. Both are in bytes."""
    if size > limit:
        raise InputError(f"{description} is over the limit of {limit >> 20:,} MiB")


def check_version(version: object, supported: int, description: str) -> None:
    """Raise InputError unless the stored format `version` is from 1 to `supported`."""
    if type(version) is not int or version < 1:
        raise InputError(
            f"{description} is damaged: its format version is not a whole number from 1 up"
        )
    if version > supported:
        raise InputError(
            f"{description} has format {version}, and this semlat reads {supported}; upgrade semlat"
        )
