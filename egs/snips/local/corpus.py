"""The Snips queries in spoken form, in the paper's setting and in full."""

import itertools
import random
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from semlat.errors import SemlatError
from semlat.learning.grammar.examples import Unit, read_examples
from semlat.phonetics.pronunciations import Pronunciations
from semlat.simulation.text import verbalize_text

PAPER_WORDS = 1000
PAPER_TRAINING = 600
PAPER_TEST = 400
DEVELOPMENT = 200


@dataclass(frozen=True)
class Setting:
    training: list[Unit]
    development: list[Unit]
    test: list[Unit]
    vocabulary: list[str]
    lists: dict[str, set[str]]

    def with_open_vocabulary(self) -> "Setting":
        """Drop the vocabulary and the slot lists, which leaves only the training sentences."""
        return replace(self, vocabulary=[], lists={})


def read_snips(
    directory: Path, work_directory: Path, pronounce: Pronunciations, part: str
) -> list[Unit]:
    """`part` is `train` or `validate`. Words that cannot be pronounced are left out."""

    def split(text: str) -> list[str]:
        return [word for word in verbalize_text(text) if pronounce(word)]

    examples = []
    for path in sorted(directory.glob(f"*/{part}_*.json")):
        # One file has an emoji in bytes that are not UTF-8.
        clean_path = work_directory / path.name
        clean_path.write_text(path.read_bytes().decode(errors="ignore"), "utf-8")
        examples += read_examples(clean_path, split=split)
    if not examples:
        raise SemlatError(f"{directory} has no files like GetWeather/{part}_GetWeather.json")
    return examples


def build_paper_setting(examples: list[Unit], seed: int = 0) -> Setting:
    """Sample distinct sentences evenly across intents, from the most frequent words only.

    The slot lists have every value in Snips that is within that vocabulary.
    """
    counts = Counter(word for example in examples for word in example.words)
    common = {word for word, _ in counts.most_common(PAPER_WORDS)}
    distinct = list(
        {
            tuple(example.words): example
            for example in examples
            if common.issuperset(example.words)
        }.values()
    )
    generator = random.Random(seed)
    generator.shuffle(distinct)
    by_intent = defaultdict(list)
    for example in distinct:
        by_intent[example.tag].append(example)
    interleaved = [
        example for row in itertools.zip_longest(*by_intent.values()) for example in row if example
    ]
    sample = interleaved[: PAPER_TRAINING + PAPER_TEST + DEVELOPMENT]
    generator.shuffle(sample)
    training, rest = sample[:PAPER_TRAINING], sample[PAPER_TRAINING:]
    lists = _collect_slot_lists(examples, training, common)
    return Setting(training, rest[PAPER_TEST:], rest[:PAPER_TEST], sorted(common), lists)


def build_full_setting(training: list[Unit], validation: list[Unit]) -> Setting:
    """The test sentences are those validation queries that no training query equals."""
    training_sentences = {tuple(example.words) for example in training}
    words = {word for example in training + validation for word in example.words}
    unseen = [example for example in validation if tuple(example.words) not in training_sentences]
    return Setting(
        training,
        [],
        unseen,
        sorted(words),
        _collect_slot_lists(training + validation, training, words),
    )


def _collect_slot_lists(
    examples: list[Unit], training: list[Unit], words: set[str]
) -> dict[str, set[str]]:
    lists: dict[str, set[str]] = {span.tag: set() for example in training for span in example.spans}
    for span in (span for example in examples for span in example.spans):
        if span.tag in lists and words.issuperset(span.words):
            lists[span.tag].add(" ".join(span.words))
    return lists
