"""Phrase lists: one phrase per line, a spreadsheet's table, or Vosk's JSON array."""

import re
from collections.abc import Iterator
from pathlib import Path

from semlat.defaults import DEFAULT_ENCODING
from semlat.errors import InputError
from semlat.files import PathLike, open_text, read_all
from semlat.formats.json_text import parse_json
from semlat.formats.spreadsheets import Table, is_spreadsheet_name, parse_table
from semlat.grammar.model import Atom
from semlat.lattice.symbols import normalize_unicode

_PHRASE_HEADINGS = (
    "phrases|spoken( form)?|said",
    "names?|(full|display) name",
    r"(?!file )\w+ name",
    "text|terms?|(key|hot)?words?|commands?|sentences?|utterances?",
    "items?|entry|contacts?|products?|title|city",
)
_VALUE_HEADINGS = (
    "values|output|meaning|canonical",
    r"(\w+ )?id",
    r"(\w+ )?code|sku|key",
    r"(\w+ )?number|phone|ext(ension)?",
)
_TWO_CELLS = re.compile(r"[^\W\d][,;|][\w\"]|\"[,;]\S|^\d+[,;][^\W\d]")
"""A comma, semicolon or bar with no space after it, as a spreadsheet writes."""
_JSON_START = re.compile(r'\s*(\[\s*["\]{\[]|\{\s*")')
_VOSK_UNKNOWN_WORD = "[unk]"
_FOREIGN_NOTATIONS = {
    "an HTK word network (SLF)": r"^[ \t]*(N|NODES)=\d+\s+(L|LINKS)=\d|^[ \t]*J=\d+\s+S(TART)?=\d",
    "a Home Assistant sentence file (YAML)": (
        r"^(intents|expansion_rules|lists):[ \t]*$|^[ \t-]*sentences:[ \t]*(\[|$)"
    ),
    "a Rhasspy sentence file (sentences.ini)": r"^[ \t]*\[[\w.-]+\][ \t]*\n\s*[^\s\[]",
    "a rule in HTK's HParse notation or in BNF": r"^[^#\n]*(::=|[<$][^\s<$=]+[ \t]*=)",
    "a Rhasspy or Home Assistant template": (
        r"^[^#\t\n]*?(\([^()|\n]*\|[^()\n]*\)|\{[\w:!. -]+\}|(?<!\S)\$[a-z]\w+"
        r"|\[(?!unk\])[a-z][^\]\n]*\]|<(?!unk>)\w{2}[\w.]*>"
        r"|[a-z] \| [a-z]|[a-z]:[a-z]|\d\.\.\d)"
    ),
}
_NOTATION_MARKS = re.compile(r"[=:\[{|<$]|\.\.")


def read_phrases(
    path: PathLike, encoding: str = DEFAULT_ENCODING, rule_name: str = ""
) -> dict[str, Atom]:
    """Read a file with `parse_phrases`. An InputError names the file."""
    with open_text(path, encoding) as stream:
        return parse_phrases(read_all(stream), path, rule_name)


def parse_phrases(text: str, path: PathLike, rule_name: str = "") -> dict[str, Atom]:
    """Return each phrase of a list with its value, which by default is the phrase itself.

    Args:
        text: The file's content. If it has no phrases, the result is empty.
        path: The file's name, which says whether it is a spreadsheet or JSON.
        rule_name: The rule that the list supplies, which may also head the column of phrases.

    Raises:
        InputError: If `text` is in another toolkit's notation, its layout is ambiguous, or a
            phrase has two values.
    """
    text = normalize_unicode(text)
    if _JSON_START.match(text) or Path(path).suffix.lower() == ".json":
        return _parse_vosk_list(text)
    is_spreadsheet = is_spreadsheet_name(path)
    if not is_spreadsheet:
        _refuse_foreign_notation(text)
    rule_headings = [re.escape(rule_name.lower().replace("_", " ")) + "s?"] if rule_name else []
    headings = {"phrase": (*rule_headings, *_PHRASE_HEADINGS), "value": _VALUE_HEADINGS}
    table = parse_table(text, headings, is_spreadsheet=is_spreadsheet)
    if is_spreadsheet and not table.header:
        _check_default_columns(table, text.split("\n"))
    phrases: dict[str, Atom] = {}
    for line, phrase, value in _iterate_entries(table, is_spreadsheet):
        if phrases.setdefault(phrase, value) != value:
            cause = f"{phrase!r} already has another value, {phrases[phrase]!r}"
            raise InputError(cause, line=line)
    return phrases


def _iterate_entries(table: Table, is_spreadsheet: bool) -> Iterator[tuple[int, str, str]]:
    table.check_row_widths()
    phrase_index = table.require_column("phrase")
    value_index = _find_value_column(table)
    for row in table.rows:
        phrase = " ".join(row.get_cell(phrase_index).split())
        value = " ".join(row.get_cell(value_index).split())
        if not phrase:
            raise InputError(f"the row {row.cells} has no phrase", line=row.line)
        is_whole_line = not (value or is_spreadsheet or table.header)
        if is_whole_line and _TWO_CELLS.search(phrase):
            cause = f"{phrase!r} looks like two cells; separate them by a tab, or save as .csv"
            raise InputError(cause, line=row.line)
        yield row.line, phrase, value or phrase


def _find_value_column(table: Table) -> int | None:
    if "value" in table.columns or not table.header:
        return table.columns["value"]
    indexes = table.find_unknown_columns()
    if len(indexes) > 1:
        raise InputError(
            f"any of {[table.header.cells[index] for index in indexes]} may hold the values; "
            "name one column 'value', which may be empty",
            line=table.header.line,
        )
    return indexes[0] if indexes else None


def _check_default_columns(table: Table, lines: list[str]) -> None:
    """Raise InputError if the first two columns may not be the phrase and its value."""
    wide_rows = [row for row in table.rows if len(row.cells) > 1]
    if not wide_rows:
        return
    if all(row.cells[0].isdigit() and not row.cells[1].isdigit() for row in wide_rows):
        cause = "the first column holds numbers; add a header that names the phrase and value"
        raise InputError(cause, line=wide_rows[0].line)
    has_prose_commas = all(f"{row.cells[0]}, " in lines[row.line - 1] for row in wide_rows)
    if has_prose_commas and len(wide_rows) < len(table.rows):
        cause = "this comma may be part of the phrase; quote the phrase, or add a header"
        raise InputError(cause, line=wide_rows[0].line)


def _parse_vosk_list(text: str) -> dict[str, Atom]:
    """Vosk's `[unk]` is dropped, since speech outside any grammar is rejected."""
    entries = parse_json(text)
    if not isinstance(entries, list) or not all(isinstance(entry, str) for entry in entries):
        raise InputError('a JSON phrase list must be an array of strings, such as ["yes", "no"]')
    phrases = (" ".join(entry.replace(_VOSK_UNKNOWN_WORD, " ").split()) for entry in entries)
    return {phrase: phrase for phrase in phrases if phrase}


def _refuse_foreign_notation(text: str) -> None:
    if not _NOTATION_MARKS.search(text):
        return
    for notation, pattern in _FOREIGN_NOTATIONS.items():
        if match := re.search(pattern, text, re.MULTILINE):
            raise InputError(
                f"this looks like {notation}, which semlat does not read; "
                "rewrite it in JSGF, or as one plain phrase per line",
                line=text.count("\n", 0, match.start()) + 1,
            )
