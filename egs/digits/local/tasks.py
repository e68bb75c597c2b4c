"""The paper's two tasks on digits: a grammar, the models under it, and speech to search."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from egs.digits.local.corpus import DIGITS, LENGTH, SAMPLE_RATE, Utterance

from semlat.arrays import Floats
from semlat.frontends.hmm import HmmModel
from semlat.frontends.hmm_file import load_hmm, save_hmm
from semlat.grammar.grammar import Grammar
from semlat.grammar.model import Category, Definition, Rule
from semlat.grammar.regular import RegularLayer
from semlat.learning.hmm.labelled import Labelled
from semlat.learning.hmm.training import learn_hmm
from semlat.search.layered import LayeredSearch


class Case(NamedTuple):
    words: list[str]
    frames: Floats
    search: LayeredSearch


class Size(NamedTuple):
    """The size of one layer, as a regular grammar."""

    rules: int
    symbols: int
    terminals: int

    @classmethod
    def from_layer(cls, layer: RegularLayer) -> "Size":
        return cls(len(layer), len(layer.owner), len(set(layer.terminal.tolist())))


class Task(NamedTuple):
    name: str
    grammar: Grammar
    cases: list[Case]
    sizes: list[Size]
    """From the top layer down."""


def train_held_out_models(
    recordings: Sequence[Utterance], speakers: Sequence[str], work_directory: Path
) -> dict[str, HmmModel]:
    """Train a model on all other speakers for each of `speakers`, cached in `work_directory`."""
    models = {}
    for speaker in speakers:
        if not (path := work_directory / f"without-{speaker}.npz").exists():
            others = (recording for recording in recordings if recording.speaker != speaker)
            save_hmm(
                learn_hmm(
                    Labelled(recording.id, recording.words, (recording.samples, SAMPLE_RATE))
                    for recording in others
                ),
                path,
            )
        models[speaker] = load_hmm(path)
    return models


def build_digit_task(
    name: str, grammar: Grammar, strings: Sequence[Utterance], models: Mapping[str, HmmModel]
) -> Task:
    searches = {speaker: model.build_search(grammar) for speaker, model in models.items()}
    cases = [
        Case(
            string.words,
            models[string.speaker].compute_frame_scores(string.samples),
            searches[string.speaker],
        )
        for string in strings
    ]
    layers = (cases[0].search.sentence_layer, models[strings[0].speaker].word_hmms.layer)
    return Task(name, grammar, cases, [*map(Size.from_layer, layers)])


def build_fixed_length_grammar() -> Grammar:
    """Build the control for the checksum: the same number of digits, of any value."""
    number, digit = Category("Number"), Category("Digit")
    rules = [Rule(number, (digit,) * LENGTH), *(Rule(digit, (word,)) for word in DIGITS)]
    return Grammar(Definition(number, rules))
