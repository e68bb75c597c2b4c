"""The line format of WordNet's `data.*` files."""

from typing import NamedTuple

ANTONYM_POINTER = "!"


class Pointer(NamedTuple):
    """A relation to the synset at byte `offset` of the file for `part_of_speech`."""

    symbol: str
    offset: str
    part_of_speech: str
    word_indices: str
    """Two hexadecimal digits each for the source and the target word, or zeros for the synsets."""


class Synset(NamedTuple):
    """One line of a data file. `frames` holds the verb frame numbers, and is empty for others."""

    offset: str
    lexicographer_file: int
    words: list[str]
    pointers: list[Pointer]
    frames: list[int]
    gloss: str


def parse_synset(line: str) -> Synset:
    """Parse one line of a WordNet `data.*` file.

    Raises:
        ValueError, IndexError: If `line` is not in that format.
    """
    head, _, gloss = line.partition(" | ")
    fields = head.split()
    words_end = 4 + 2 * int(fields[3], 16)
    pointers_end = words_end + 1 + 4 * int(fields[words_end])
    pointer_starts = range(words_end + 1, pointers_end, 4)
    if len(fields) < pointers_end:
        raise ValueError(f"expected at least {pointers_end} fields, got {len(fields)}")
    return Synset(
        offset=fields[0],
        lexicographer_file=int(fields[1]),
        words=fields[4:words_end:2],
        pointers=[Pointer(*fields[start : start + 4]) for start in pointer_starts],
        frames=[int(frame) for frame in fields[pointers_end + 2 :: 3]],
        gloss=gloss,
    )
