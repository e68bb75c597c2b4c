"""A channel as a table of text, which a spreadsheet can open."""

import re
from pathlib import Path

import numpy as np

from semlat.defaults import DEFAULT_ENCODING
from semlat.errors import InputError, check_version
from semlat.files import PathLike, open_output, open_text, read_all
from semlat.lattice.symbols import normalize_unicode
from semlat.phonetics.channel import MAX_PHONE_SET, NO_PHONE, Channel, build_case_map, check_row

BUNDLED_CHANNEL = Path(__file__).parent.parent / "data" / "channel.tsv"
FORMAT_VERSION = 1

_HEADER_PREFIX = "semlat-channel-"
_VERSION = re.compile(rf"{_HEADER_PREFIX}(\d{{1,9}})", re.IGNORECASE)
_EXPLANATION = (
    f"# Rows are said and columns heard. Column {NO_PHONE} has deletions and row {NO_PHONE} has "
    "insertions. Each row sums to 1."
)
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")


def save_channel(channel: Channel, path: PathLike) -> None:
    """Write `channel` to `path` as the text table that `load_channel` and `--channel` read."""
    names = (NO_PHONE, *channel.phones)
    rows = [[f"{_HEADER_PREFIX}{FORMAT_VERSION}", *names]]
    for name, row in zip(names, channel.table, strict=True):
        rows.append([name, *(f"{probability:.4g}" for probability in row)])
    with open_output(path) as stream:
        stream.write("\n".join([_EXPLANATION, *map("\t".join, rows), ""]).encode())


def load_channel(path: PathLike | None = None, encoding: str = DEFAULT_ENCODING) -> Channel:
    """Read a channel's table; by default, the one learned from PocketSphinx's phone recogniser.

    Raises:
        InputError: If the table is malformed, or has a later format version.
    """
    with open_text(path or BUNDLED_CHANNEL, encoding if path else DEFAULT_ENCODING) as stream:
        return _parse_channel(normalize_unicode(read_all(stream)).split("\n"))


def _parse_channel(lines: list[str]) -> Channel:
    header_index = next(
        (header_index for header_index, line in enumerate(lines) if _HEADER_PREFIX in line.lower()),
        None,
    )
    if header_index is None:
        raise InputError(
            f"expected a heading such as `{_HEADER_PREFIX}{FORMAT_VERSION} - AA AE ...`"
        )
    separator = next(
        (character for character in "\t;,|" if character in lines[header_index].strip()), " "
    )
    corner, *columns = _split_cells(lines[header_index], separator)
    if not corner.lower().startswith(_HEADER_PREFIX):
        raise InputError(
            f"the column headed {_HEADER_PREFIX}{FORMAT_VERSION} must come first",
            line=header_index + 1,
        )
    version = _VERSION.fullmatch(corner)
    check_version(version and int(version[1]), FORMAT_VERSION, "this channel")
    if NO_PHONE not in columns or not 1 < len(set(columns)) == len(columns) <= MAX_PHONE_SET + 1:
        cause = f"the heading needs {NO_PHONE} and up to {MAX_PHONE_SET:,} phones, once each"
        raise InputError(cause, line=header_index + 1)
    names = [NO_PHONE, *(name for name in columns if name != NO_PHONE)]
    order = [columns.index(name) for name in names]

    rows = {}
    case_map = build_case_map(names)
    for line_number, line in enumerate(lines[header_index + 1 :], header_index + 2):
        name, *cells = _split_cells(line, separator) or ["#"]
        name = case_map.get(name, name)
        if name.startswith("#") and name not in names:
            continue
        try:
            if name not in names or name in rows:
                raise InputError(f"{name} {'has two rows' if name in rows else 'has no column'}")
            if len(cells) != len(names):
                raise InputError(f"the row of {name} has {len(cells)} numbers, not {len(names)}")
            rows[name] = np.array([_parse_probability(name, cells[column]) for column in order])
            check_row(name, rows[name])
        except InputError as error:
            raise InputError(error.cause, line=line_number) from None
    if missing := [name for name in names if name not in rows]:
        raise InputError(f"there is no row for {missing[0]}")
    return Channel(names[1:], np.array([rows[name] for name in names]))


def _split_cells(line: str, separator: str) -> list[str]:
    if separator != ",":
        line = _DECIMAL_COMMA.sub(".", line)
    return [cell.strip('"') for cell in line.replace(separator, " ").split() if cell.strip('"')]


def _parse_probability(row: str, cell: str) -> float:
    try:
        return float(cell.removesuffix("%")) / (100 if cell.endswith("%") else 1)
    except ValueError:
        raise InputError(f"the row of {row} has {cell!r}, which is not a number") from None
