"""Tables as spreadsheets export them or people type them: CSV, TSV, or one cell per line."""

import csv
import math
import os
import re
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from semlat.defaults import DEFAULT_ENCODING
from semlat.errors import InputError
from semlat.files import PathLike, open_text, read_all

Headings: TypeAlias = Mapping[str, Sequence[str]]
"""For each field, in default column order, regular expressions for its heading, best first.

They match a whole heading in lower case, with spaces for `_` and `-`. A field's own name always
matches, and ranks first.
"""

_SPREADSHEET_NAME = re.compile(r"\.[ct]sv(\.gz)?$", re.IGNORECASE)
_SEPARATOR_HINT = re.compile(r'\s*"?sep=(.)"?[,;\s]*', re.IGNORECASE)
_COMMENT = re.compile(r'\s*(#(?!\s*[,;\t])|"# |```\w*\s*$)')
"""A lone `#` in the first cell is the heading of a numbering column. Code fences are skipped."""
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')
_QUOTED_CELLS = re.compile(r'\s*"[^"]*"[,;]|[^"]*[,;]"[^"]*"\s*$')
_NUMBER = re.compile(r"[-+]?\d[\d.,]*")
_DECIMAL = re.compile(r"-?\d+(\.\d+)?")
_ROW_NUMBER = re.compile(r"(\d{1,9})[.)]?")
_IGNORED_HEADING = re.compile(r"notes?|remarks?|comments?|description|source|date|#|no|nr|")
_MAX_TITLE_ROWS = 10
_MAX_HEADING_WORDS = 3


class Row(NamedTuple):
    line: int
    """The number, from 1, of the line on which the row starts."""
    cells: list[str]
    """Stripped of quotes and outer whitespace. Trailing empty cells are omitted."""

    def get_cell(self, index: int | None) -> str:
        """Return the cell at `index`, or "" if `index` is None or out of range."""
        return self.cells[index] if index is not None and index < len(self.cells) else ""


@dataclass(frozen=True)
class Table:
    rows: list[Row]
    """The data, without titles, totals, comments, row numbers, and empty rows or columns."""
    header: Row | None
    columns: dict[str, int]
    """Each field's index in `Row.cells`: by heading, or in default order if there is no header."""
    delimiter: str
    """Empty if each line is one cell."""

    def require_column(self, field: str) -> int:
        """Return the index of `field`, or raise InputError if the header does not name it."""
        if self.header and field not in self.columns:
            cause = f"the header {self.header.cells} has no {field} column; name one {field!r}"
            raise InputError(cause, line=self.header.line)
        return self.columns[field]

    def find_unknown_columns(self) -> list[int]:
        """Return the indexes of the headings that name neither a field nor remarks."""
        return [
            index
            for index, heading in enumerate(self.header.cells if self.header else ())
            if index not in self.columns.values()
            and not _IGNORED_HEADING.fullmatch(_normalise_heading(heading))
        ]

    def check_row_widths(self) -> None:
        """Raise InputError if a row has more cells than the header."""
        for row in self.rows:
            if self.header and len(row.cells) > len(self.header.cells):
                raise InputError(
                    f"the row has {len(row.cells)} cells and the header {len(self.header.cells)}; "
                    f"name each column, and quote any cell that contains {self.delimiter!r}",
                    line=row.line,
                )


def is_spreadsheet_name(path: PathLike) -> bool:
    """Return whether `path` ends in `.csv` or `.tsv`, with or without `.gz`."""
    return bool(_SPREADSHEET_NAME.search(os.fspath(path)))


def read_table(path: PathLike, headings: Headings, encoding: str = DEFAULT_ENCODING) -> Table:
    """Read a file with `parse_table`. An InputError names the file."""
    with open_text(path, encoding) as stream:
        return parse_table(read_all(stream), headings, is_spreadsheet=is_spreadsheet_name(path))


def parse_table(
    text: str, headings: Headings, *, is_spreadsheet: bool, delimiter: str | None = None
) -> Table:
    """Split `text` into rows, and find its header and columns.

    Args:
        text: The file's content. If it has no data, the table has no rows.
        headings: The fields to look for.
        is_spreadsheet: Whether the file is named as CSV or TSV. Otherwise a comma or semicolon
            is text unless cells are quoted or a header is present, and a header needs two
            known headings, since typed lists seldom have one.
        delimiter: One character, to override detection.

    Raises:
        InputError: If a quote is not closed, or the layout is ambiguous.
    """
    lines = text.split("\n")
    if hint := _SEPARATOR_HINT.fullmatch(lines[0]):
        lines[0] = ""
        delimiter = hint[1]
    if delimiter is None:
        delimiter = _detect_delimiter(lines, headings, is_spreadsheet)
    rows = _split_rows(lines, delimiter, is_spreadsheet)
    if is_spreadsheet:
        rows = _drop_total(rows)
    header_index = _find_header(rows, headings, is_spreadsheet)
    if header_index is not None:
        rows = _drop_empty_columns(rows[header_index:])
        header, *rows = _drop_numbering(rows, headings, has_header=True)
        return Table(rows, header, _match_columns(header, headings), delimiter)
    if is_spreadsheet:
        rows = _drop_title(rows, headings)
    if delimiter == "\t" and not (is_spreadsheet and _has_equal_tab_counts(lines, rows)):
        for row in rows:  # repeated tabs only align the text
            row.cells[:] = filter(None, row.cells)
    rows = _drop_empty_columns(rows)
    body = _drop_numbering(rows, headings, has_header=False)
    if is_spreadsheet:
        _check_first_row_is_data(body, headings)
    elif body is not rows and all(len(row.cells) == 1 for row in body):
        cause = "the numbers may be data or row numbers; add a header, or name the file .tsv"
        raise InputError(cause, line=rows[0].line)
    return Table(body, None, {field: index for index, field in enumerate(headings)}, delimiter)


def find_common_delimiter(lines: Sequence[str], pattern: str) -> str:
    """Return the match of `pattern` that comes first on most lines, or "" if there is none.

    Quoted text and comments are skipped. An inner tab counts as first wherever it is.
    """
    search = re.compile(pattern).search
    delimiters = []
    for line in filter(re.compile(f"\t|{pattern}").search, lines):
        unquoted = _QUOTED.sub("x", line) if '"' in line else line
        delimiter = "\t" if "\t" in unquoted.strip() else (search(unquoted) or [""])[0]
        if delimiter and not _COMMENT.match(line):
            delimiters.append(delimiter)
    return statistics.mode(delimiters or [""])


def _detect_delimiter(lines: list[str], headings: Headings, is_spreadsheet: bool) -> str:
    delimiter = find_common_delimiter(lines, "[,;]")
    if delimiter in ("", "\t"):
        return delimiter
    data_lines = [line for line in lines if line.strip() and not _COMMENT.match(line)]
    if not is_spreadsheet:
        has_header = any(
            _count_headings(line.split(delimiter), headings) > 1
            for line in data_lines[:_MAX_TITLE_ROWS]
        )
        if not has_header and not all(map(_QUOTED_CELLS.match, data_lines)):
            return "\t"
    # Where the decimal mark is a comma, spreadsheets leave commas in cells unquoted.
    has_semicolons = all(";" in _QUOTED.sub("", line) for line in data_lines)
    return ";" if has_semicolons else delimiter


def _split_rows(lines: list[str], delimiter: str, is_spreadsheet: bool) -> list[Row]:
    is_csv = delimiter in (",", ";")
    if is_csv or is_spreadsheet:
        try:
            return list(_parse_quoted_rows(lines, delimiter or "\t"))
        except InputError:
            if is_csv:  # TSV need not use quoting, so there a quote may be text
                raise
    rows = []
    for number, line in enumerate(lines, 1):
        cells = list(map(str.strip, line.split(delimiter or "\t")))
        if '"' in line:
            cells = list(map(_unquote, cells))
        if not _COMMENT.match(line) and (cells := _trim_cells(cells)):
            rows.append(Row(number, cells))
    return rows


def _parse_quoted_rows(lines: list[str], delimiter: str) -> Iterator[Row]:
    start_line = 0  # 0 between rows, the only position where a comment can start

    def iterate_lines() -> Iterator[str]:
        nonlocal start_line
        for number, line in enumerate(lines, 1):
            if start_line or not _COMMENT.match(line):
                start_line = start_line or number
                yield line.rstrip() + "\n"

    reader = csv.reader(iterate_lines(), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for raw_cells in reader:
            if cells := _trim_cells([cell.strip() for cell in raw_cells]):
                yield Row(start_line, cells)
            start_line = 0
    except csv.Error as error:
        cause = f'a quoted cell is not closed properly ({error}); write a quote inside it as ""'
        raise InputError(cause, line=start_line) from None


def _unquote(cell: str) -> str:
    match = _QUOTED.fullmatch(cell)
    return match[1].replace('""', '"') if match else cell


def _trim_cells(cells: list[str]) -> list[str]:
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _has_equal_tab_counts(lines: list[str], rows: list[Row]) -> bool:
    return len({lines[row.line - 1].count("\t") for row in rows}) == 1


def _count_filled(row: Row) -> int:
    return sum(map(bool, row.cells))


def _normalise_heading(cell: str) -> str:
    return " ".join(re.sub(r"[-_.:*]|\(.*?\)", " ", cell.lower()).split())


def _match_columns(header: Row, headings: Headings) -> dict[str, int]:
    names = [_normalise_heading(cell) for cell in header.cells]
    columns: dict[str, int] = {}
    for field, patterns in headings.items():
        for pattern in (_normalise_heading(field), *patterns):
            indexes = [
                index
                for index, name in enumerate(names)
                if re.fullmatch(pattern, name) and index not in columns.values()
            ]
            if len(indexes) > 1:
                candidates = " and ".join(repr(header.cells[index]) for index in indexes)
                cause = f"{candidates} could each be the {field} column; name just one {field!r}"
                raise InputError(cause, line=header.line)
            if indexes:
                columns[field] = indexes[0]
                break
    return columns


def _count_headings(cells: list[str], headings: Headings) -> int:
    """Count the cells that are known headings. A row with a repeated cell has none."""
    names = [_normalise_heading(cell) for cell in cells if cell]
    known = "|".join(
        pattern for field in headings for pattern in (_normalise_heading(field), *headings[field])
    )
    if len(set(names)) < len(names):
        return 0
    return sum(bool(re.fullmatch(known, name)) for name in names)


def _find_header(rows: list[Row], headings: Headings, is_spreadsheet: bool) -> int | None:
    """Return the index of the header in `rows`. The rows before it are titles."""
    for index, row in enumerate(rows[:_MAX_TITLE_ROWS]):
        heading_count = _count_headings(row.cells, headings)
        has_only_labels = all(
            len(cell.split()) <= _MAX_HEADING_WORDS and not re.search(r"\d", cell)
            for cell in row.cells
        )
        if heading_count < (1 if is_spreadsheet and has_only_labels else 2):
            continue
        has_narrow_titles = all(_count_filled(title) < _count_filled(row) for title in rows[:index])
        follows_empty_row = index > 0 and row.line > rows[index - 1].line + 1
        if has_narrow_titles or (follows_empty_row and (index == 1 or heading_count > 1)):
            return index
        if heading_count > 1:
            raise InputError(
                f"{row.cells} looks like a header, but the rows above it look like data; delete "
                "them or start them with #, or put a header on the first line",
                line=row.line,
            )
    return None


def _drop_title(rows: list[Row], headings: Headings) -> list[Row]:
    """Drop the single cells above a table that has no header and several cells in every row."""
    title_count = next((index for index, row in enumerate(rows) if _count_filled(row) > 1), 0)
    body = rows[title_count:]
    if not title_count or len(body) <= title_count or min(map(_count_filled, body)) == 1:
        return rows
    if body[0].line == rows[title_count - 1].line + 1:
        raise _make_ambiguity_error(rows[0], "a title", headings)
    return body


def _drop_total(rows: list[Row]) -> list[Row]:
    """Drop a last row such as `Total,89`, if a number in it is the sum of its column."""
    if len(rows) < 3 or _normalise_heading(rows[-1].cells[0]) not in ("total", "grand total"):
        return rows
    for index, cell in enumerate(rows[-1].cells):
        column = [row.get_cell(index) for row in rows[:-1]]
        numbers = [float(text) for text in column if _DECIMAL.fullmatch(text)]
        if _DECIMAL.fullmatch(cell) and math.isclose(float(cell), sum(numbers)):
            return rows[:-1]
    return rows


def _drop_empty_columns(rows: list[Row]) -> list[Row]:
    if all(all(row.cells) for row in rows):
        return rows
    filled = {index for row in rows for index, cell in enumerate(row.cells) if cell}
    return [
        Row(line, [cell for index, cell in enumerate(cells) if index in filled])
        for line, cells in rows
    ]


def _drop_numbering(rows: list[Row], headings: Headings, has_header: bool) -> list[Row]:
    """Drop the first column if it counts the rows from 0 or 1, unless a field has its name."""
    body = rows[1:] if has_header else rows
    if len(body) < 2 or any(len(row.cells) < 2 for row in rows):
        return rows
    if has_header and _normalise_heading(rows[0].cells[0]) in headings:
        return rows
    start = 0 if body[0].cells[0] == "0" else 1
    for expected, row in enumerate(body, start):
        if not (match := _ROW_NUMBER.fullmatch(row.cells[0])) or int(match[1]) != expected:
            return rows
    return [Row(line, cells[1:]) for line, cells in rows]


def _check_first_row_is_data(rows: list[Row], headings: Headings) -> None:
    """Raise InputError if the first row has text above a column of numbers."""
    if len(rows) < 3 or len(rows[0].cells) < 2:
        return
    for index, cell in enumerate(rows[0].cells):
        is_numeric_below = all(_NUMBER.fullmatch(row.get_cell(index)) for row in rows[1:])
        if is_numeric_below and not re.search(r"\d", cell):
            raise _make_ambiguity_error(rows[0], "a header", headings)


def _make_ambiguity_error(row: Row, alternative: str, headings: Headings) -> InputError:
    return InputError(
        f"{row.cells} may be data or {alternative}; delete the row, or start the table with a "
        f"header that names its columns ({', '.join(headings)})",
        line=row.line,
    )
