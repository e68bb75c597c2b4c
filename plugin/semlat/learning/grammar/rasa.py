"""Rasa's YAML training data, as records of the JSON Lines form."""

import logging
import re
from collections.abc import Iterator
from typing import Any

from semlat.errors import InputError
from semlat.formats.json_text import parse_json

RASA_START = re.compile(r"""^["']?nlu["']?\s*:\s*(#.*)?$""", re.MULTILINE)

_ENTITY = re.compile(r"\[([^\[\]]+)\](?:\(([^:)]+)(?::[^)]*)?\)|(\{[^}]*\}|\[\s*\{.*?\}\s*\]))")
"""`[words](entity)`, `[words](entity:value)`, `[words]{...}` or `[words][{...}, ...]`."""

logger = logging.getLogger(__name__)


def parse_rasa(text: str) -> Iterator[dict[str, Any]]:
    """Yield the `text`, `intent` and `spans` of each example under `nlu`.

    Raises:
        InputError: If `text` is not YAML, or not Rasa's NLU data.
    """
    import yaml

    try:
        # This loader builds only strings, so the intents `yes` and `no` do not become booleans.
        document = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        position = getattr(error, "problem_mark", None)
        cause = " ".join(str(getattr(error, "problem", error)).split())
        raise InputError(f"not YAML: {cause}", line=position and position.line + 1) from None
    items = document.get("nlu") if isinstance(document, dict) else None
    if not isinstance(items, list):
        raise InputError("expected Rasa's training data, with a list of intents under `nlu:`")
    for item in items:
        match item:
            case {"intent": str(intent)}:
                for example in _list_examples(item.get("examples", ""), intent):
                    yield _parse_example(example) | {"intent": intent}
            case {"lookup": str(name)} | {"synonym": str(name)} | {"regex": str(name)}:
                logger.warning("%s is not an intent, and is not used; --list adds values", name)
            case _:
                raise InputError("expected `intent: NAME` and `examples:` in each item of `nlu:`")


def _list_examples(examples: Any, intent: str) -> list[str]:
    if isinstance(examples, str):
        lines = map(str.strip, examples.split("\n"))
        return [line.removeprefix("-") for line in lines if not line.startswith("#")]
    if isinstance(examples, list):
        texts = [item.get("text") if isinstance(item, dict) else item for item in examples]
        if all(isinstance(item, str) for item in texts):
            return list(map(str, texts))
    raise InputError(f"the examples of {intent} must be lines of text, or items with `text`")


def _parse_example(example: str) -> dict[str, Any]:
    text = ""
    spans = []
    position = 0
    for match in _ENTITY.finditer(example):
        words, tag, annotation = match.groups()
        text += example[position : match.start()]
        spans.append([len(text), len(text) + len(words), tag or _parse_tag(annotation)])
        text += words
        position = match.end()
    return {"text": text + example[position:], "spans": spans}


def _parse_tag(annotation: str) -> str:
    """Return `entity`, or `entity_role`. Of several entities the first is used."""
    try:
        value = parse_json(annotation)
    except InputError as error:
        raise InputError(f"the annotation {annotation} is {error.cause}") from None
    match value[0] if isinstance(value, list) else value:
        case {"entity": str(entity), "role": str(role)}:
            return f"{entity}_{role}"
        case {"entity": str(entity)}:
            return entity
    raise InputError(f'the annotation {annotation} has no "entity"')
