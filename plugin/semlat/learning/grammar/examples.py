"""Sentences with tagged spans: inline `[words](tag)` text, tables, JSON, and Rasa's YAML."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from semlat.defaults import DEFAULT_ENCODING
from semlat.errors import InputError
from semlat.files import STANDARD_STREAM, PathLike, get_display_name, read_text
from semlat.formats.json_text import parse_json
from semlat.formats.spreadsheets import is_spreadsheet_name
from semlat.lattice.symbols import is_filler, normalize_unicode, normalize_word, strip_punctuation
from semlat.learning.grammar.example_tables import (
    INTENT_KEYS,
    TEXT_KEYS,
    is_intent_name,
    parse_example_table,
)
from semlat.learning.grammar.rasa import RASA_START, parse_rasa
from semlat.simulation.text import verbalize_text

MAX_EXAMPLE_WORDS = 500
MAX_EXAMPLE_CHARACTERS = 20_000
MAX_SPAN_DEPTH = 20

_MARKUP = re.compile(r"\\([\[\]\\])|(\[)|\]\(([^()]*)\)|(\])")
_HEADING = re.compile(r"##\s*intent\s*:(.*)", re.IGNORECASE)
_JSON_START = re.compile(r"(\s*#.*\n)*\s*(\{|\[\s*\{)")
_JSON_LINES_START = re.compile(r"\s*(#|\{.*\}[^\S\n]*\n\s*[{#])")
_SPAN_LISTS = ("spans", "entities", "slots")
_TAG_KEYS = ("tag", "entity", "label", "slot_name")

Splitter = Callable[[str], Sequence[str]]


class Unit(NamedTuple):
    """A sentence under its intent, or a span of one under its tag."""

    tag: str
    parts: tuple[str | Unit, ...]

    @property
    def words(self) -> list[str]:
        return [
            word
            for part in self.parts
            for word in ([part] if isinstance(part, str) else part.words)
        ]

    @property
    def spans(self) -> list[Unit]:
        """The units directly inside it."""
        return [part for part in self.parts if isinstance(part, Unit)]


class _Span(NamedTuple):
    begin: int
    end: int
    tag: str


def split_written_words(text: str) -> list[str]:
    """Return the words that a parser finds in `text`, in their written case.

    Raises:
        InputError: If a word has every kind of quotation mark, so that no grammar can quote it.
    """
    words = []
    for written in text.split():
        word = strip_punctuation(normalize_word(written))
        if set("'\"”") <= set(word) and not is_filler(word):
            raise InputError(f"a grammar cannot hold the word {word}, with all its quotation marks")
        if not is_filler(word):
            words += _restore_case([word], [strip_punctuation(_clean_spelling(written))])
    return words


def split_spoken_words(text: str) -> list[str]:
    """Return the words of `verbalize_text(text)`, in their written case if `text` has them."""
    return _restore_case(verbalize_text(text), re.findall(r"[\w']+", _clean_spelling(text)))


def _clean_spelling(text: str) -> str:
    """Remove invisible characters, and normalize accents and apostrophes."""
    visible = "".join(x for x in text if x.isprintable() or x.isspace())
    return normalize_unicode(visible).replace("\u2019", "'")


def _restore_case(words: Sequence[str], spellings: Sequence[str]) -> list[str]:
    spelling_by_word = {normalize_word(spelling): spelling for spelling in spellings}
    return [spelling_by_word.get(word, word) for word in words]


def read_examples(
    path: PathLike, encoding: str = DEFAULT_ENCODING, split: Splitter = split_written_words
) -> list[Unit]:
    """Read tagged sentences. One that names no intent takes the file's stem.

    Args:
        path: Inline text, CSV, TSV, JSON, JSON Lines or Rasa YAML.
        encoding: The file's encoding.
        split: Splits text into words. By default they keep their case, but not their punctuation.

    Raises:
        InputError: If the file is malformed, or has no examples.
    """
    text = read_text(path, encoding)
    intent = "Sentence" if path == STANDARD_STREAM else _get_file_stem(path)
    try:
        examples = [
            example
            for example in _parse_file(text, path, intent or "Sentence", split)
            if example.parts
        ]
        if not examples:
            raise InputError("there are no examples in it")
    except InputError as error:
        raise error.add_location(get_display_name(path)) from None
    return examples


def _get_file_stem(path: PathLike) -> str:
    return Path(path).name.partition(".")[0].encode(errors="replace").decode()


def read_inline(text: str, intent: str, split: Splitter = split_written_words) -> Unit:
    """One sentence, such as `fly to [new york](city)`. Spans may nest."""
    _check_length(text)
    plain_text = ""
    open_spans = []
    spans = []
    position = 0
    for match in _MARKUP.finditer(text):
        escaped, opener, tag, bare_closer = match.groups()
        plain_text = plain_text + text[position : match.start()] + (escaped or "")
        position = match.end()
        if opener:
            open_spans.append((len(plain_text), match.start()))
        elif bare_closer:
            raise InputError(r"expected `](tag)`; a plain bracket is `\]`", column=match.end())
        elif tag is not None and not open_spans:
            raise InputError("this span was never opened with `[`", column=match.start() + 1)
        elif tag is not None:
            spans.append(_Span(open_spans.pop()[0], len(plain_text), tag))
    if open_spans:
        raise InputError("this span is never closed with `](tag)`", column=open_spans[-1][1] + 1)
    return _build_unit(plain_text + text[position:], intent, spans, split)


def _parse_file(text: str, path: PathLike, intent: str, split: Splitter) -> Iterator[Unit]:
    is_json = bool(_JSON_START.match(text))
    if is_json and not _JSON_LINES_START.match(text):  # one whole document
        yield from _parse_document(text, intent, split)
    elif RASA_START.search(text) or Path(path).suffix.lower() in (".yml", ".yaml"):
        yield from (_parse_record(record, intent, split) for record in parse_rasa(text))
    elif is_json or (rows := parse_example_table(text, is_spreadsheet_name(path))) is None:
        yield from _parse_lines(text, is_json, intent, split)
    else:
        for row in rows:
            try:
                yield read_inline(row.text, row.intent or intent, split)
            except InputError as error:
                raise InputError(error.cause, line=row.line) from None


def _parse_lines(text: str, is_json: bool, intent: str, split: Splitter) -> Iterator[Unit]:
    for line_number, line in enumerate(map(str.strip, text.split("\n")), 1):
        try:
            if heading := _HEADING.fullmatch(line):
                intent = heading[1]
            elif not line or line.startswith("#"):
                continue
            elif is_json:
                yield _parse_record(parse_json(line), intent, split)
            else:
                first_cell, tab, sentence = line.partition("\t")
                is_named = tab and is_intent_name(first_cell)
                if tab and not is_named and is_intent_name(sentence):
                    raise InputError(
                        f"{sentence!r} after the tab may be an intent or a word; put the intent "
                        "first, or give every line an intent in the same column"
                    )
                yield read_inline(*((sentence, first_cell) if is_named else (line, intent)), split)
        except InputError as error:
            error.line = line_number
            raise


def _parse_document(text: str, intent: str, split: Splitter) -> Iterator[Unit]:
    document = parse_json(text)
    if (
        isinstance(document, list)
        or document.keys() & {"text", "data"}
        or _has_text(_normalise_keys(document))
    ):
        document = {intent: document if isinstance(document, list) else [document]}
    # The JSON parser gives no positions, so each record is located by its key.
    starts = [match.start() for match in re.finditer(r'"data"\s*:', text)] or [
        match.start() for match in re.finditer(r'"text"\s*:', text)
    ]
    if not isinstance(intents := document.get("intents", document), dict):
        raise InputError('expected {"intents": {NAME: [example, ...], ...}}')
    count = 0
    for name, records in intents.items():
        records = records.get("utterances") if isinstance(records, dict) else records
        if not isinstance(records, list):
            raise InputError(f"expected a list of examples under {name!r}")
        for record in records:
            try:
                yield _parse_record(record, name, split)
            except InputError as error:
                error.line = text.count("\n", 0, starts[count]) + 1 if count < len(starts) else 1
                raise
            count += 1


def _parse_record(record: Any, intent: str, split: Splitter) -> Unit:
    if isinstance(record, dict):
        record = _normalise_keys(record)
        intent = _parse_label(record.get("intent", intent))
    match record:
        case {"data": [*chunks]} if all(_has_text(item) for item in chunks):
            text = "".join(chunk["text"] for chunk in chunks)
            edges = itertools.accumulate((len(chunk["text"]) for chunk in chunks), initial=0)
            spans = [
                _Span(begin, end, _parse_label(tag))
                for chunk, (begin, end) in zip(chunks, itertools.pairwise(edges), strict=True)
                if (tag := chunk.get("slot_name") or chunk.get("entity"))
            ]
        case {"text": str(text)}:
            span_entries = next((record[key] for key in _SPAN_LISTS if key in record), None)
            if span_entries is None:
                return read_inline(text, intent, split)
            spans = [
                _parse_span(item)
                for item in (span_entries if isinstance(span_entries, list) else [span_entries])
            ]
        case _:
            raise InputError('expected {"text": ..., "intent": ..., "spans": [...]}')
    return _build_unit(text, intent, spans, split)


def _normalise_keys(record: dict[str, Any]) -> dict[str, Any]:
    """Return a copy with the sentence under `text`, and the intent, if any, under `intent`."""
    record = {key.lower(): value for key, value in record.items() if value is not None}
    if isinstance(record.get("label"), list):  # as doccano writes spans
        record.setdefault("spans", record.pop("label"))
    if record.get("intent") == "":
        del record["intent"]
    for name, keys in (("text", TEXT_KEYS), ("intent", INTENT_KEYS)):
        if key := next((key for key in keys if key in record), None):
            record[name] = record[key]
    return record


def _parse_label(value: Any) -> str:
    if not isinstance(value, str | int):
        raise InputError("an intent or a tag must be text")
    return str(value)


def _has_text(chunk: Any) -> bool:
    return isinstance(chunk, Mapping) and isinstance(chunk.get("text"), str)


def _parse_span(entry: Any) -> _Span:
    match entry:
        case [int(begin), int(end), str(tag)]:
            return _Span(begin, end, tag)
        case {"start": int(begin), "end": int(end)} if entry.keys() & _TAG_KEYS:
            return _Span(
                begin, end, _parse_label(next(entry[key] for key in _TAG_KEYS if key in entry))
            )
    raise InputError('a span is {"start": N, "end": N, "tag": NAME}, counted in characters')


def _build_unit(text: str, intent: str, spans: list[_Span], split: Splitter) -> Unit:
    spans = sorted(set(spans), key=lambda span: (span.begin, -span.end, span.tag))
    _check_example(text, intent, spans)
    pending_spans = spans[::-1]

    def find_word_end(position: int) -> int:
        """A word that a span's edge cuts, as in `[Paris](city)'s`, goes into the span whole."""
        while 0 < position < len(text) and not (
            text[position].isspace() or text[position - 1].isspace()
        ):
            position += 1
        return position

    def build_span(span: _Span, begin: int, depth: int) -> Unit:
        if depth > MAX_SPAN_DEPTH:
            raise InputError(f"spans are nested past the limit of {MAX_SPAN_DEPTH}")
        parts: list[str | Unit] = []
        while pending_spans and pending_spans[-1].begin < span.end:
            child_span = pending_spans.pop()
            start = max(begin, child_span.begin)
            while start > begin and not (text[start].isspace() or text[start - 1].isspace()):
                start -= 1
            parts += split(text[begin:start])
            parts += [unit] if (unit := build_span(child_span, start, depth + 1)).parts else []
            begin = find_word_end(child_span.end)
        return Unit(
            " ".join(normalize_unicode(span.tag).split()),
            (*parts, *split(text[begin : find_word_end(span.end)])),
        )

    if len((unit := build_span(_Span(0, len(text), intent), 0, 0)).words) > MAX_EXAMPLE_WORDS:
        raise InputError(f"the example is over the limit of {MAX_EXAMPLE_WORDS} words")
    return unit


def _check_length(text: str) -> None:
    if len(text) > MAX_EXAMPLE_CHARACTERS:
        raise InputError(f"the example is over the limit of {MAX_EXAMPLE_CHARACTERS:,} characters")


def _check_example(text: str, intent: str, spans: list[_Span]) -> None:
    _check_length(text)
    if not intent.strip():
        raise InputError("the intent has no name")
    enclosing: list[_Span] = []
    for span in spans:
        if not span.tag.strip():
            raise InputError("a span has no tag")
        if not 0 <= span.begin < span.end <= len(text):
            cause = f"the span of {span.tag}, {span.begin} to {span.end}, is empty or outside"
            raise InputError(f"{cause} the text's {len(text)} characters")
        while enclosing and enclosing[-1].end <= span.begin:
            enclosing.pop()
        if enclosing and (enclosing[-1].end < span.end or enclosing[-1][:2] == span[:2]):
            first, second = (f"[{text[x.begin : x.end]}]({x.tag})" for x in (enclosing[-1], span))
            raise InputError(f"the spans {first} and {second} overlap")
        enclosing.append(span)
