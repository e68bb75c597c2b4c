"""A part of WordNet's tree of nouns as categories, each with its words."""

import os
import re
from pathlib import Path

from semlat.errors import InputError
from semlat.files import open_input, open_text
from semlat.formats.wordnet import ANTONYM_POINTER, parse_synset
from semlat.grammar.builtins import build_list_rules
from semlat.grammar.hierarchy import MeaningTree
from semlat.grammar.model import Rule

_DEFAULT_DIRECTORY = "/usr/share/wordnet"
_HYPONYM_POINTERS = ("~", "~i")


def read_noun_tree(category: str, sense: str, depth: int) -> tuple[list[Rule], MeaningTree]:
    """Read the noun `sense` (`dog` or `dog.1`) as `category`, with its hyponyms to `depth`.

    Hyponyms are named like `puppy_n1`. As in WordNet's programs, `$WNSEARCHDIR` is the database.
    """
    directory = Path(os.environ.get("WNSEARCHDIR", _DEFAULT_DIRECTORY))
    if not (directory / "data.noun").is_file():
        raise InputError(f"WordNet is not in {directory}; install it, or set WNSEARCHDIR")
    try:
        return _read_database(directory, category, sense, depth)
    except (ValueError, LookupError):
        raise InputError("these are not the database files of WordNet 3").add_location(
            directory
        ) from None


def _read_database(
    directory: Path, category: str, sense: str, depth: int
) -> tuple[list[Rule], MeaningTree]:
    with open_text(directory / "index.noun") as stream:
        entries = (line.split() for line in stream if line.strip() and not line.startswith(" "))
        senses = {fields[0]: fields[-int(fields[2]) :] for fields in entries}
    lemma, _, number = re.sub(r"(?<!\.\d)(?<!\.\d\d)$", ".1", sense).rpartition(".")
    offsets = senses.get(lemma.lower().replace(" ", "_"), [])
    if not 1 <= int(number) <= len(offsets):
        raise InputError(f"WordNet has {len(offsets)} senses of the noun {lemma!r}")

    rules: list[Rule] = []
    names: dict[str, str] = {}
    hyponyms: dict[str, list[str]] = {}
    antonyms: set[tuple[str, ...]] = set()
    queue = [(offsets[int(number) - 1], 0)]
    with open_input(directory / "data.noun") as data:
        for offset, level in queue:
            if offset in names:
                continue
            data.seek(int(offset))
            synset = parse_synset(data.readline().decode())
            head = synset.words[0].lower()
            sense_name = re.sub(r"\W", "_", f"{head}_n{senses[head].index(offset) + 1}")
            names[offset] = sense_name if level else category
            rules += build_list_rules(
                names[offset], [word.replace("_", " ") for word in synset.words]
            )
            for symbol, other, _, _ in synset.pointers:
                if symbol in _HYPONYM_POINTERS and level < depth:
                    hyponyms.setdefault(offset, []).append(other)
                    queue.append((other, level + 1))
                elif symbol == ANTONYM_POINTER:
                    antonyms.add(tuple(sorted((offset, other))))
    opposed = sorted(pair for pair in antonyms if names.keys() >= set(pair))
    return rules, MeaningTree(hyponyms, opposed).with_renamed_categories(names.__getitem__)
