"""Users' own dictionaries: rows of term and definition, or JSON Lines with more detail."""

from semlat.defaults import DEFAULT_ENCODING
from semlat.errors import InputError
from semlat.files import PathLike, read_text
from semlat.formats.json_text import parse_json
from semlat.formats.spreadsheets import find_common_delimiter, is_spreadsheet_name, parse_table
from semlat.lattice.symbols import normalize_word
from semlat.semantics.entries import Analysis, Entries, Sense

_DELIMITER = r"[,;:|=\uff1a]| [-\u2013\u2014] "
_HEADINGS = {
    "term": ("terms|(head)?words?", "names?|phrases?", "acronyms?|abbreviations?|entry|concept"),
    "definition": ("definitions|meanings?|gloss", "descriptions?|explanations?|expansions?"),
}
_LIST_FIELDS = ("examples", "subjects", "classes", "forms")


def read_glossary(path: PathLike, encoding: str = DEFAULT_ENCODING) -> Entries:
    """Read a glossary file. Raises InputError if it is malformed or has no entries."""
    analyses: dict[str, Analysis] = {}
    text = read_text(path, encoding).replace("\u00a0", " ")
    try:
        if text.lstrip().startswith(("{", "[")):
            senses = _read_json_lines(text.split("\n"), analyses)
        else:
            senses = _read_rows(text, is_spreadsheet_name(path))
        if not senses:
            raise InputError("the glossary has no entries")
    except InputError as error:
        raise error.add_location(path) from None
    return Entries(senses, analyses.get, analyses)


def _read_rows(text: str, is_spreadsheet: bool) -> list[Sense]:
    lines = text.split("\n")
    delimiter = find_common_delimiter(lines, _DELIMITER) or "\t"
    if len(delimiter) > 1:
        text = "\n".join(line.replace(delimiter, "\t", 1) for line in lines)
        delimiter = "\t"
    table = parse_table(text, _HEADINGS, is_spreadsheet=is_spreadsheet, delimiter=delimiter)
    term_index = table.require_column("term")
    start = table.require_column("definition")
    # A definition in the last column may contain unquoted delimiters.
    is_last_column = not table.header or start == len(table.header.cells) - 1
    if not is_last_column:
        table.check_row_widths()
    senses = []
    for row in table.rows:
        term = row.get_cell(term_index)
        definition = " ".join(row.cells[start : None if is_last_column else start + 1]).strip()
        if not term or not definition:
            text_excerpt = " ".join(row.cells)[:40].strip()
            raise InputError(
                f"expected a term and its definition, found {text_excerpt!r}", line=row.line
            )
        senses.append(Sense([term], definition))
    return senses


def _read_json_lines(lines: list[str], analyses: dict[str, Analysis]) -> list[Sense]:
    senses = []
    for line_number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            entry = parse_json(line)
            term, definition = entry["term"], entry["definition"]
            part_of_speech = entry.get("pos", "")
            examples, subjects, classes, forms = lists = [
                entry.get(field, []) for field in _LIST_FIELDS
            ]
            if not all(isinstance(values, list) for values in lists):
                raise TypeError
            "".join(
                [term, definition, part_of_speech, *examples, *subjects, *classes, *forms]
            )  # type check
        except (InputError, TypeError, LookupError):
            cause = 'expected an object a line, with "term" and "definition" as text'
            raise InputError(cause, line=line_number) from None
        senses.append(Sense([term], definition, examples, subjects, classes))
        lemma = " ".join(normalize_word(term).split())
        part_of_speech = " ".join(part_of_speech.split())
        for form in forms:
            analyses.setdefault(
                " ".join(normalize_word(form).split()),
                Analysis(lemma, part_of_speech and f"{part_of_speech}+other"),
            )
        analyses[lemma] = Analysis(lemma, part_of_speech)
    return senses
