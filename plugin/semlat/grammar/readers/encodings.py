"""JSGF, ABNF and XML name their encoding by a byte-order mark, or else in their header."""

import codecs
import io
import re

from semlat.errors import InputError
from semlat.files import read_all, wrap_text_stream

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    b"<\0": "utf-16-le",
    b"\0<": "utf-16-be",
    b"#\0": "utf-16-le",
    b"\0#": "utf-16-be",
}
_DECLARATION = re.compile(
    rb"""#(?:ABNF|JSGF)[ \t]+[^\s;]+[ \t]+([\w.:-]+)|<\?xml[^>]*encoding\s*=\s*["']([\w.:-]+)"""
)
_JSGF_LOCALE_ONLY = re.compile(rb"#JSGF[ \t]+[^\s;]+[ \t]+[A-Za-z]{2}([-_][A-Za-z]+)*[ \t]*;")
"""A header such as `#JSGF V1.0 en-US;`, whose locale is in the encoding's position."""


def decode_as_declared(data: bytes, default: str) -> str:
    encoding = next(
        (name for mark, name in _BYTE_ORDER_MARKS.items() if data.startswith(mark)), None
    )
    declared = _DECLARATION.match(data)
    if encoding is None and declared and not _JSGF_LOCALE_ONLY.match(data):
        encoding = (declared[1] or declared[2]).decode()
    try:
        return read_all(wrap_text_stream(io.BytesIO(data), encoding or default))
    except LookupError:
        raise InputError(f"the declared encoding {encoding} is unknown", line=1) from None
