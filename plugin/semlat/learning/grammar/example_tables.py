"""Training examples in a table of sentences and intents: CSV or TSV, in either column order."""

import logging
import re
from typing import NamedTuple

from semlat.errors import InputError
from semlat.formats.spreadsheets import Table, parse_table

TEXT_KEYS = ("text", "utterance", "sentence", "example", "query", "phrase", "transcript")
INTENT_KEYS = ("intent", "intent_name", "label_text", "label", "category", "class")
"""Column headings and JSON keys, in order of preference."""

_HEADINGS = {
    field: [f"{key.replace('_', ' ')}(e?s)?" for key in keys]
    for field, keys in (("text", TEXT_KEYS), ("intent", INTENT_KEYS))
}
_HEADER_ADVICE = "start the table with a header that names its columns (text, intent)"

logger = logging.getLogger(__name__)


class Example(NamedTuple):
    line: int
    text: str
    """With spans marked as `[words](tag)`."""
    intent: str | None


def is_intent_name(cell: str) -> bool:
    return not re.search(r"[\s\[]", cell.strip())


def parse_example_table(text: str, is_spreadsheet: bool) -> list[Example] | None:
    """Return the rows of a table, or None if `text` is inline text and not a table.

    Raises:
        InputError: If a row lacks a cell, or it is ambiguous which column holds the intent.
    """
    table = parse_table(text, _HEADINGS, is_spreadsheet=is_spreadsheet)
    widths = {len(row.cells) for row in table.rows}
    if table.header:
        table.check_row_widths()
        text_index = table.require_column("text")
        unknown = [table.header.cells[index] for index in table.find_unknown_columns()]
        intent_index = table.require_column("intent") if unknown else table.columns.get("intent")
        if unknown:
            logger.warning("the columns %s of the examples are not used", unknown)
    elif table.delimiter in ("", "\t") and not (widths and min(widths) > 1):
        if not is_spreadsheet or widths != {1} or re.search(r"(?im)^\s*##\s*intent", text):
            return None
        text_index = 0
        intent_index = None
    elif widths != {2}:
        cause = f"expected 2 cells in each row, got {sorted(widths)}; quote cells that contain"
        raise InputError(f"{cause} {table.delimiter!r}, and {_HEADER_ADVICE}")
    else:
        intent_index = _find_intent_column(table)
        text_index = 1 - intent_index

    examples = []
    for row in table.rows:
        intent = None if intent_index is None else row.get_cell(intent_index)
        if intent == "":
            raise InputError("the intent cell is empty", line=row.line)
        examples.append(Example(row.line, row.get_cell(text_index), intent))
    return examples


def _find_intent_column(table: Table) -> int:
    """Intents have no spans; failing that no spaces; failing that they repeat more."""
    columns = [[row.cells[index] for row in table.rows] for index in (0, 1)]
    first, second = (
        (any("](" in cell for cell in cells), not all(map(is_intent_name, cells)), len(set(cells)))
        for cells in columns
    )
    is_inline_notation = table.delimiter == "\t" and all(map(is_intent_name, columns[0]))
    if first == second and not is_inline_notation:
        raise InputError(f"either column could hold the intents; {_HEADER_ADVICE}")
    return int(second < first)
