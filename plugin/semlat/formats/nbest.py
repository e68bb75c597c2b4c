"""N-best lists as JSON Lines: `{"id": ..., "hypotheses": [{"text": ..., "score": ...}]}`."""

import json
import logging
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

from semlat.errors import InputError
from semlat.formats.json_text import parse_json
from semlat.formats.lazy_lattice import LazyLattice
from semlat.formats.nbest_scores import Columns, is_number, read_columns
from semlat.formats.nbest_times import Spans, read_word_times
from semlat.lattice import ACOUSTIC, GRAMMAR, LM, WORDS, Lattice, Result, from_hypotheses, n_best
from semlat.lattice.core import REPLACEMENTS

_METADATA_FIELDS = (
    *("start", "end", "duration", "offset", "start_time", "end_time"),
    *("speaker", "speaker_id", "spk", "channel"),
)
"""Fields of a list, or else of its first hypothesis, that the output repeats."""
_RESERVED_COLUMNS = (ACOUSTIC, GRAMMAR, LM, WORDS)

logger = logging.getLogger(__name__)


def read_nbest(stream: IO[str], stem: str) -> Iterator[LazyLattice | InputError]:
    """Yield each line's list, or why it is invalid. Warn once of each unknown numeric field."""
    entries = ((line_number, line) for line_number, line in enumerate(stream, 1) if line.strip())
    reported: set[str] = set()
    for index, (line_number, line) in enumerate(entries):
        try:
            lattice, warnings = _parse_line(line, f"{stem}-{index}")
        except InputError as error:
            error.line = line_number
            yield error
            continue
        for warning in sorted(warnings - reported):
            logger.warning("%s: %s", stem, warning)
        reported |= warnings
        yield lattice


def _parse_line(line: str, default_id: str) -> tuple[LazyLattice, set[str]]:
    entry = parse_json(line.rstrip())
    hypotheses = entry.get("hypotheses") if isinstance(entry, dict) else None
    if not isinstance(hypotheses, list) or not all(
        isinstance(hypothesis, dict) and isinstance(hypothesis.get("text"), str)
        for hypothesis in hypotheses
    ):
        raise InputError('expected {"id": ..., "hypotheses": [{"text": ..., "score": ...}, ...]}')
    id_keys = [key for key in entry if key.lower().endswith("id") and key not in _METADATA_FIELDS]
    if "id" not in entry and id_keys:
        raise InputError(f'the utterance must be named by "id", not "{id_keys[0]}"')
    if isinstance(raw_id := entry.get("id"), list | dict):
        raise InputError('the "id" must be text or a number')
    id = default_id if raw_id is None else str(raw_id).strip() or default_id
    if not hypotheses:
        raise InputError("the list of hypotheses is empty", utterance=id)
    try:
        columns = read_columns(hypotheses, _METADATA_FIELDS)
        word_times = read_word_times(hypotheses)
    except InputError as error:
        raise error.add_location(utterance=id) from None
    fields = hypotheses[0] | {name: value for name, value in entry.items() if value is not None}
    metadata = {name: fields[name] for name in _METADATA_FIELDS if name in fields}
    warnings = {f'the field "{name}" is not used for ranking' for name in columns.unknown} | {
        f'the field "{name}" of a list is not used'
        for name, value in entry.items()
        if any(map(is_number, value if isinstance(value, list) else [value]))
        and name not in ("id", *_METADATA_FIELDS)
    }
    texts = [hypothesis["text"] for hypothesis in hypotheses]
    return LazyLattice(
        id, partial(_build_lattice, id, texts, columns, word_times, metadata)
    ), warnings


def _build_lattice(
    id: str,
    texts: list[str],
    columns: Columns,
    word_times: list[Spans] | None,
    metadata: dict[str, Any],
    _table: object,
) -> Lattice:
    """An unknown field is a column with no weight, unless semlat has a column of that name."""
    unknown = {
        name: values
        for name, values in columns.unknown.items()
        if name not in (*_RESERVED_COLUMNS, *columns.scores)
    }
    lattice = from_hypotheses(id, texts, {**columns.scores, **unknown}, word_times)
    weights = {name: weight for name, weight in lattice.weights.items() if name not in unknown}
    return lattice.with_fields(metadata=metadata, weights=weights)


def format_nbest(lattice: Lattice, n: int) -> bytes:
    """Return the `n` best distinct word sequences as one line of JSON."""
    results = [Result(lattice, path) for path in n_best(lattice, n)]
    hypotheses = [
        {"text": result.text, "score": result.total, "scores": result.scores} for result in results
    ]
    metadata = {name: value for name, value in lattice.metadata.items() if name != REPLACEMENTS}
    entry = {"id": lattice.id, **metadata, "hypotheses": hypotheses}
    return f"{json.dumps(entry, ensure_ascii=False)}\n".encode()
