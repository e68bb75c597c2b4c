"""A model's tokens in the order of its outputs: `tokens.txt`, `vocab.json`, `tokenizer.json`."""

import re
from pathlib import Path
from typing import Any

from semlat.defaults import DEFAULT_ENCODING
from semlat.errors import InputError
from semlat.files import PathLike, read_text
from semlat.formats.json_text import parse_json

_DISAMBIGUATION_SYMBOL = re.compile(r"#\d+")
_SENTENCEPIECE_VOCAB_LINE = re.compile(r"(.+)\t(?:0|-\d[\d.e+-]*)")


def read_tokens(path: PathLike, encoding: str = DEFAULT_ENCODING) -> list[str]:
    """Read a token table. The index of each token in the result is its id.

    Args:
        path: A `.json` file (a list, a map to ids, or a `tokenizer.json`), or lines of
            `token id`, of `token<TAB>score` as in sentencepiece's `.vocab`, or of tokens alone.
        encoding: Of the lines. JSON is always UTF-8.

    Raises:
        InputError: If the file has none of these forms, or an id is missing or repeated.
    """
    if Path(path).suffix.lower() == ".json":
        return _read_json_tokens(Path(path))
    tokens = _parse_lines(read_text(path, encoding).split("\n"))
    while tokens and _DISAMBIGUATION_SYMBOL.fullmatch(tokens[-1]):  # the model has no such outputs
        tokens.pop()
    return tokens


def read_blank_id(path: PathLike) -> int | None:
    """Return the `blank_token_id` of the `config.json` beside a tokenizer's `.json`, if any."""
    config_path = Path(path).with_name("config.json")
    if Path(path).name not in ("vocab.json", "tokenizer.json") or not config_path.is_file():
        return None
    config = parse_json(read_text(config_path))
    blank_id = config.get("blank_token_id") if isinstance(config, dict) else None
    return blank_id if isinstance(blank_id, int) else None


def _parse_lines(lines: list[str]) -> list[str]:
    filled = [index for index, line in enumerate(lines) if line.strip()]
    if not filled:
        return []
    rows = [lines[index].strip(" \t").rsplit(maxsplit=1) for index in filled]
    if all(len(row) == 1 for row in rows):
        # A line that holds a space is the space token, and must keep its id.
        tokens = [line.strip(" \t") or " " for line in lines if line]
        first_space = tokens.index(" ") if " " in tokens else -1
        return [token for id, token in enumerate(tokens) if token != " " or id == first_space]
    scored = [match[1] for i in filled if (match := _SENTENCEPIECE_VOCAB_LINE.fullmatch(lines[i]))]
    if len(scored) == len(rows):
        return scored
    entries = []
    for index, (*token, id) in zip(filled, rows, strict=True):
        if not id.isdecimal() or len(id) > 9:
            raise InputError(f"expected `token id`, found {lines[index][:60]!r}", line=index + 1)
        entries.append(("".join(token) or " ", int(id)))
    return _sort_by_id(entries)


def _read_json_tokens(path: Path) -> list[str]:
    content = parse_json(read_text(path))
    try:
        if isinstance(content, dict) and isinstance(content.get("model"), dict):
            ids = _index_tokens(content["model"]["vocab"])
            ids |= {token["content"]: token["id"] for token in content.get("added_tokens", ())}
        else:
            ids = _index_tokens(content)
            added_tokens_path = path.with_name("added_tokens.json")
            if path.name == "vocab.json" and added_tokens_path.is_file():
                ids |= parse_json(read_text(added_tokens_path))
        if all(isinstance(token, str) and isinstance(id, int) for token, id in ids.items()):
            return _sort_by_id(list(ids.items()))
    except (LookupError, TypeError):
        pass
    raise InputError("expected a tokenizer.json, a map from tokens to ids, or a list of tokens")


def _index_tokens(vocabulary: Any) -> dict[Any, Any]:
    """Map tokens to ids, given such a map, a list of tokens, or a list of [token, score]."""
    if isinstance(vocabulary, list):
        return {
            entry[0] if isinstance(entry, list) else entry: id
            for id, entry in enumerate(vocabulary)
        }
    return {**vocabulary}


def _sort_by_id(entries: list[tuple[str, int]]) -> list[str]:
    tokens = {id: token for token, id in entries}
    if missing_ids := set(range(len(entries))) - tokens.keys():
        raise InputError(
            f"expected each id from 0 to {len(entries) - 1} once, but {min(missing_ids)} is missing"
        )
    return [tokens[id] for id in range(len(entries))]
