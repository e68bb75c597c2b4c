"""Per-utterance targets: their file format, and the tolerance for detecting a wrong one."""

from collections.abc import Mapping

from semlat.defaults import DEFAULT_ENCODING
from semlat.errors import InputError
from semlat.files import PathLike, open_text
from semlat.formats.tables import read_keyed_lines
from semlat.grammar.grammar import Grammar

TARGET_TOLERANCE = 10.0
"""In nats: how far a target's best corrected parse may score below the unrestricted one."""

Targets = Mapping[str, str]
"""The target of each utterance that has one."""


def read_target_ids(path: PathLike, encoding: str = DEFAULT_ENCODING) -> list[str]:
    """Return the ids of the utterances that have a target, in file order."""
    with open_text(path, encoding) as stream:
        return [utterance_id for _, utterance_id, fields in read_keyed_lines(stream, 1) if fields]


def read_targets(path: PathLike, grammar: Grammar, encoding: str = DEFAULT_ENCODING) -> Targets:
    """Read a file of `utterance_id target` lines.

    Args:
        path: The file. A line with only an id gives that utterance no target.
        grammar: The grammar against which each target is validated.
        encoding: The file's text encoding.

    Returns:
        The target of each utterance id; empty if no line has one.

    Raises:
        InputError: If the file is malformed, or a target is invalid for `grammar`.
    """
    targets: dict[str, str] = {}
    valid_targets: set[str] = set()
    with open_text(path, encoding) as stream:
        for line, utterance_id, fields in read_keyed_lines(stream, 1):
            if not fields:
                continue
            targets[utterance_id] = target = fields[0]
            try:
                if target not in valid_targets:
                    grammar.unrestricted.with_target(target)
            except InputError as error:
                raise InputError(error.cause, line=line) from None
            valid_targets.add(target)
    return targets
