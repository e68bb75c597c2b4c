"""Rebuild `plugin/semlat/data/antonyms.txt` from WordNet 3's database files.

python scripts/build_antonyms.py /usr/share/wordnet
"""

import sys
from collections.abc import Iterator
from pathlib import Path

from semlat.formats.wordnet import ANTONYM_POINTER, parse_synset
from semlat.grammar.contradictions import ANTONYMS_PATH

_DATA_SUFFIXES = ("noun", "verb", "adj", "adv")


def read_antonyms(path: Path) -> Iterator[tuple[str, str]]:
    """Yield the antonym pairs of one data file. Such a pointer joins two words, not synsets."""
    lines = [line for line in path.read_text().splitlines() if not line.startswith(" ")]
    synsets = {line[:8]: parse_synset(line) for line in lines}
    for synset in synsets.values():
        for pointer in synset.pointers:
            if pointer.symbol == ANTONYM_POINTER:
                source = synset.words[int(pointer.word_indices[:2], 16) - 1]
                target = synsets[pointer.offset].words[int(pointer.word_indices[2:], 16) - 1]
                yield source.lower().partition("(")[0], target.lower().partition("(")[0]


def main() -> None:
    pairs = {
        " ".join(sorted(pair))
        for suffix in _DATA_SUFFIXES
        for pair in read_antonyms(Path(sys.argv[1], f"data.{suffix}"))
        if "".join(pair).isalpha() and pair[0] != pair[1]
    }
    ANTONYMS_PATH.write_text("".join(f"{pair}\n" for pair in sorted(pairs)))


if __name__ == "__main__":
    main()
