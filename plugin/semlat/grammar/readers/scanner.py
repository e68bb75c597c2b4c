"""A text scanner that tracks its line and column, shared by all readers."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from semlat.errors import InputError
from semlat.lattice.symbols import normalize_unicode

MAX_NESTING = 100
LETTER = r"[^\s\x00-/:-@\[-^`{-\x7f\u2018-\u201f\u2192]"
"""As `\\w`, which would leave out the vowel signs of Indic scripts, Thai and others."""

_START_LOCATION = (0, 1, -1)
"""An offset, its line number, and the offset of the preceding newline."""


class Scanner:
    def __init__(self, text: str, blank_pattern: re.Pattern[str]) -> None:
        self.text = normalize_unicode(text).replace("\r\n", "\n").replace("\r", "\n")
        self.offset = 0
        self._blank_pattern = blank_pattern
        self._depth = 0
        self._last_location = _START_LOCATION
        self._skip_blanks()

    @property
    def is_finished(self) -> bool:
        return self.offset == len(self.text)

    def is_at(self, literal: str | tuple[str, ...]) -> bool:
        return self.text.startswith(literal, self.offset)

    def accept(self, literal: str) -> bool:
        if is_match := self.text.startswith(literal, self.offset):
            self.offset += len(literal)
            self._skip_blanks()
        return is_match

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.text, self.offset):
            self.offset = match.end()
            self._skip_blanks()
        return match

    def expect(self, literal: str) -> None:
        if not self.accept(literal):
            raise self.make_expected_error(repr(literal))

    def require(self, pattern: re.Pattern[str], description: str) -> re.Match[str]:
        if match := self.match(pattern):
            return match
        raise self.make_expected_error(description)

    def make_expected_error(self, description: str) -> InputError:
        rest = self.text[self.offset : self.offset + 20].partition("\n")[0]
        actual = (
            repr(rest) if rest else "the end of the file" if self.is_finished else "the line's end"
        )
        return self.make_error(f"expected {description}, found {actual}")

    def get_location(self, offset: int | None = None) -> tuple[int, int]:
        """Return the line and column of `offset`, by default the current one."""
        offset = self.offset if offset is None else offset
        counted_offset, line, line_end = (
            self._last_location if self._last_location[0] <= offset else _START_LOCATION
        )
        line += self.text.count("\n", counted_offset, offset)
        line_end = max(line_end, self.text.rfind("\n", counted_offset, offset))
        self._last_location = offset, line, line_end
        return line, offset - line_end

    def make_error(self, cause: str, offset: int | None = None) -> InputError:
        line, column = self.get_location(offset)
        return InputError(cause, line=line, column=column)

    @contextmanager
    def limit_nesting(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise self.make_error(f"brackets are nested past the limit of {MAX_NESTING}")
        yield
        self._depth -= 1

    def _skip_blanks(self) -> None:
        if blank := self._blank_pattern.match(self.text, self.offset):
            self.offset = blank.end()
