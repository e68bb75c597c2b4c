"""The text that says what recordings are about, given directly or as a file."""

import os
import re

from semlat.defaults import DEFAULT_ENCODING
from semlat.files import PathLike, read_text

_PATH_PATTERN = re.compile(
    r"""\S*[/\\]\S*                                # no whitespace, and a path separator
    | \S+\.[A-Za-z]{2,4}                           # no whitespace, and a suffix
    | (?:[.~]*|[A-Za-z]:)[/\\].*                   # starts as only a path does
    | .*\.(?i:txt|md|csv|tsv|jsonl?|pdf|docx?|pptx?|rtf|html?|srt|vtt)""",
    re.VERBOSE,
)


def read_context(context: PathLike, encoding: str = DEFAULT_ENCODING) -> str:
    """Return the contents of the file `context`, or `context` itself if it is plain text.

    A string is a file name if such a file exists, or if it has the form of a path.

    Raises:
        InputError: If `context` is a file name, and the file is missing or unreadable.
    """
    name = os.fspath(context)
    is_path = (
        not isinstance(context, str)
        or os.path.exists(name)  # noqa: PTH110 (Path raises on text that is too long for a name)
        or os.path.isdir(os.path.dirname(name))  # noqa: PTH112, PTH120
        or _PATH_PATTERN.fullmatch(name)
    )
    return read_text(os.path.expanduser(name), encoding) if is_path else name  # noqa: PTH111
