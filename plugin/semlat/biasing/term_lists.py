"""Reading hotword lists and glossaries."""

import math
import os
import re
from collections.abc import Iterable

from semlat.biasing.hotwords import Hotwords, Term
from semlat.defaults import DEFAULT_ENCODING
from semlat.errors import InputError, check_type
from semlat.files import PathLike
from semlat.formats.spreadsheets import Row, Table, read_table
from semlat.semantics.glossary import read_glossary

FUNASR_NEUTRAL_WEIGHT = 10.0
"""FunASR's weights run from 1 to 100. They are divided by this value."""

_HEADINGS = {
    "term": (r"hot ?words?|terms|phrases?|key ?words?|words?|headword|(full )?names?|text",),
    "spoken": (r"spoken( forms?| as)?|sounds ?like|pronunciations?|pronounced|alias(es)?",),
    "boost": (r"boosts|weights?|scores?|bonus",),
    "display": (r"display ?as|written( forms?)?",),
}
_SPOKEN_FORM_SEPARATOR = re.compile(r"[|;,\n]")
_NUMBER = r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?"
_COLON_BOOST = re.compile(rf"(.*?)(?:\s+:\s*(\S*)|(?<=[^\d\s]):\s*({_NUMBER}))")
_SPACE_BOOST = re.compile(r"(.*\S)\s+(100|\d{1,2}(?:\.\d+)?)")


TermSource = PathLike | Iterable[str | Term] | Hotwords


def resolve_hotwords(source: TermSource) -> Hotwords:
    """Compile a list's file or its terms. Raises TypeError for any other type."""
    if isinstance(source, str | os.PathLike):
        return load_hotwords(source)
    check_type(source, Hotwords | Iterable, "hotwords")
    return source if isinstance(source, Hotwords) else Hotwords(source)


def load_hotwords(path: PathLike, encoding: str = DEFAULT_ENCODING) -> Hotwords:
    """Read and compile a list. See `read_terms`."""
    return Hotwords(read_terms(path, encoding))


def read_terms(path: PathLike, encoding: str = DEFAULT_ENCODING) -> list[Term]:
    """Read a term from each line or spreadsheet row.

    A line may end in sherpa-onnx's ` :boost`. If every line ends in a space and a number up to
    100, those are FunASR's weights. Columns are found by their headings; without a header, a
    numeric cell after the term is its boost, and any other cell has spoken forms.

    Raises:
        InputError: If there is no term, or a boost is no number. It names the file and line.
    """
    table = read_table(path, _HEADINGS, encoding)
    try:
        if not table.rows:
            raise InputError("the hotword list has no terms", line=1)
        if table.header:
            table.check_row_widths()
            return [_parse_named_cells(row, table) for row in table.rows]
        if all(len(row.cells) == 1 and _SPACE_BOOST.fullmatch(row.cells[0]) for row in table.rows):
            pairs = (row.cells[0].rsplit(maxsplit=1) for row in table.rows)
            terms = [
                Term(text, (), float(weight) / FUNASR_NEUTRAL_WEIGHT) for text, weight in pairs
            ]
            if not any(term.text.endswith(":") for term in terms):
                return terms
        return [_parse_unnamed_cells(row) for row in table.rows]
    except InputError as error:
        raise error.add_location(path) from None


def read_glossary_terms(path: PathLike, encoding: str = DEFAULT_ENCODING) -> list[Term]:
    """Read the headwords of a glossary, in any form that `--glossary` takes."""
    return [Term(term) for sense in read_glossary(path, encoding).senses for term in sense.terms]


def _parse_named_cells(row: Row, table: Table) -> Term:
    text = row.get_cell(table.require_column("term"))
    spoken, boost, display = (
        row.get_cell(table.columns.get(name)) for name in ("spoken", "boost", "display")
    )
    if not text:
        raise InputError(f"the row has no term: {row.cells}", line=row.line)
    spoken_forms = _split_spoken_forms(spoken) + (text,) * bool(display)
    return Term(display or text, spoken_forms, _parse_boost(boost, row) if boost else 1.0)


def _parse_unnamed_cells(row: Row) -> Term:
    text, *cells = row.cells
    boost = 1.0
    if ":" in text and (match := _COLON_BOOST.fullmatch(text)):
        text = match[1]
        boost = _parse_boost(match[3] or match[2], row)
    if not text:
        raise InputError(f"the row has no term: {row.cells}", line=row.line)
    spoken_forms: tuple[str, ...] = ()
    for cell in cells:
        if cell.startswith(":") or re.fullmatch(_NUMBER, cell):
            boost = _parse_boost(cell.removeprefix(":"), row)
        else:
            spoken_forms += _split_spoken_forms(cell)
    return Term(text, spoken_forms, boost)


def _split_spoken_forms(cell: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, _SPOKEN_FORM_SEPARATOR.split(cell))))


def _parse_boost(text: str, row: Row) -> float:
    if re.fullmatch(_NUMBER, text.strip()) and math.isfinite(
        boost := float(text.replace(",", "."))
    ):
        return boost
    raise InputError(f"the boost must be a finite number, got {text!r}", line=row.line)
