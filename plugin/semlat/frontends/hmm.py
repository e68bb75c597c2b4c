"""An acoustic model that is itself layers of grammar, down to reference vectors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from semlat.arrays import Floats, Ints
from semlat.frontends.features import FeatureSettings, compute_loudness
from semlat.grammar.grammar import Grammar
from semlat.grammar.model import HIDDEN, Category, Definition, Rule, stack_layers
from semlat.grammar.network import END, OTHER
from semlat.grammar.regular import FINISHED, RegularLayer, Substitution
from semlat.search.earley.kernels import NONE
from semlat.search.layered import LayeredSearch
from semlat.search.viterbi.token_passing import build_frame_scores

PAUSE_UNITS = ("<silence>", "<silence>", "<null speech>")
"""The model that each of the first reference vectors is part of. These last one frame."""
ACOUSTIC_SCALE = 0.1
"""The weight of the model's scores against a grammar's. It is low since frames are correlated."""

MARGIN_FRAMES = 2
"""Frames of silence added at each end of an utterance, which may be tightly cropped."""
_MIN_DYNAMIC_RANGE_DECIBELS = 6.0
"""Audio whose loudness varies less is treated as silence or noise, and gives no frames."""


@dataclass(frozen=True, eq=False)
class HmmModel:
    """Words are strings of units, and a unit is an HMM whose states are reference vectors."""

    features: FeatureSettings
    words: Sequence[str]
    units: Sequence[str]
    lexicon: RegularLayer
    """From words to units, which are phones or a word's own models."""
    hmms: RegularLayer
    """From units to vectors."""
    pause: Floats
    """The log probabilities that a pause continues with each of its vectors, and that it ends."""
    centre: Floats
    projection: Floats
    """The linear map under which the shared covariance is the identity."""
    vectors: Floats
    scale: float = ACOUSTIC_SCALE

    def compute_frame_scores(self, samples: Floats) -> Floats:
        """Return the search's scores, by frame and label, for mono `samples` at the model's
        rate.
        """
        energies = self.features.compute_energies(self.features.pad_samples(samples, MARGIN_FRAMES))
        inner_loudness = compute_loudness(energies)[MARGIN_FRAMES + 1 : -MARGIN_FRAMES - 1]
        if not len(inner_loudness) or np.ptp(inner_loudness) < _MIN_DYNAMIC_RANGE_DECIBELS:
            energies = energies[:0]
        return self.compute_label_scores(
            self.compute_vector_scores(
                self.project_frames(self.features.compute_features(energies))
            )
        )

    def project_frames(self, frames: Floats) -> Floats:
        return (frames - self.centre) @ self.projection

    def compute_vector_scores(
        self, projected: Floats, vectors: Ints | slice = slice(None)
    ) -> Floats:
        """Return log densities of shape (frames, vectors), relative to that of the zero vector."""
        selected_vectors = self.vectors[vectors]
        return np.asarray(
            projected @ selected_vectors.T - 0.5 * np.square(selected_vectors).sum(axis=1)
        )

    def compute_label_scores(self, scores: Floats) -> Floats:
        """Convert vector scores to label scores. A pause has the score of its best vector."""
        pause = (scores[:, : len(PAUSE_UNITS)] + self.pause[:-1]).max(axis=1)
        return build_frame_scores(self.scale * np.column_stack((pause, scores)))

    @cached_property
    def word_hmms(self) -> Substitution:
        """From words to vectors."""
        return self.hmms.substitute_into(self.lexicon)

    @cached_property
    def word_layer(self) -> RegularLayer:
        """The layer from words and END to the labels of `compute_label_scores`."""
        layer = self.word_hmms.layer
        pause_exit_weight = self.scale * self.pause[-1:]
        weight = self.scale * layer.weight + pause_exit_weight * layer.is_start[layer.lhs]
        return replace(layer, terminal=layer.terminal + OTHER + 1, weight=weight).with_rules(
            np.array([self.end_symbol]), np.array([END]), np.array([FINISHED]), pause_exit_weight
        )

    @property
    def end_symbol(self) -> int:
        return len(self.word_hmms.layer.owner)

    @cached_property
    def word_ids(self) -> dict[str, int]:
        return {word: id for id, word in enumerate(self.words)}

    def build_search(self, grammar: Grammar) -> LayeredSearch:
        symbol_by_label = np.array(
            [self.word_ids.get(word, NONE) for word in grammar.network.words]
        )
        symbol_by_label[: OTHER + 1] = NONE
        symbol_by_label[END] = self.end_symbol
        return LayeredSearch(grammar.network, self.word_layer, symbol_by_label)

    def stacked_under(self, grammar: Grammar) -> Grammar:
        """All the layers as one ordinary grammar, whose terminal `v7` is reference vector 7."""
        start_symbol = Category(f"{HIDDEN}utterance")
        pause = Category(f"{HIDDEN}pause")
        vectors = [f"v{index}" for index in range(len(self.vectors))]
        units = [f"<unit {name}>" for name in self.units]
        probabilities = np.exp(self.pause).tolist()

        def insert_pauses(rule: Rule) -> Rule:
            pieces = ((pause, part) if isinstance(part, str) else (part,) for part in rule.rhs)
            return rule._replace(rhs=tuple(part for piece in pieces for part in piece))

        rules = [
            *map(insert_pauses, grammar.list_weighted_rules()),
            Rule(start_symbol, (grammar.definition.start, pause), 1.0),
            Rule(pause, (), probabilities[-1]),
            *(Rule(pause, (pause, name), 1.0) for name in dict.fromkeys(PAUSE_UNITS)),
        ]
        models = self.hmms.build_rules(units, vectors)
        for name, vector, probability in zip(PAUSE_UNITS, vectors, probabilities, strict=False):
            models.append(Rule(Category(name), (vector,), probability))
        rules = stack_layers(
            stack_layers(rules, self.lexicon.build_rules(self.words, units), "words"),
            models,
            "hmms",
        )
        return Grammar(Definition(start_symbol, rules, normalised=False))


def build_left_to_right_hmms(lengths: Sequence[int], first_vector: int) -> RegularLayer:
    """Build a unit for each state count in `lengths`, with self-loops and one-state skips."""
    rules = []
    owner = list(range(len(lengths)))
    for unit, length in enumerate(lengths):
        first = len(owner)
        owner += [unit] * length
        for state in range(-1, length):
            lhs = unit if state < 0 else first + state
            for target in range(max(state, 0), min(state + 3, length)):
                vector = first_vector + first - len(lengths) + target
                rules.append((lhs, vector, first + target))
                rules += [(lhs, vector, FINISHED)] * (target == length - 1)
    return RegularLayer.from_rules(rules, owner)


def build_lexicon_layer(pronunciations_by_word: Sequence[Sequence[Sequence[int]]]) -> RegularLayer:
    """Build a start symbol per word, with a chain of rules for each sequence of unit ids."""
    rules = list[tuple[int, int, int]]()
    owner = list(range(len(pronunciations_by_word)))
    for word, pronunciations in enumerate(pronunciations_by_word):
        for units in pronunciations:
            inner_symbols = range(len(owner), len(owner) + len(units) - 1)
            owner += [word] * len(inner_symbols)
            rules += zip([word, *inner_symbols], units, [*inner_symbols, FINISHED], strict=True)
    return RegularLayer.from_rules(rules, owner)


def build_word_loop(words: Sequence[str]) -> Grammar:
    """Return the grammar of all sequences of `words`, including the empty one."""
    start_symbol = Category("Words")
    probability = 1 / (len(words) + 1)
    repetition = Category(f"{HIDDEN}words")
    rules = [Rule(start_symbol, (repetition,), 1.0), Rule(repetition, (), probability)]
    return Grammar(
        Definition(
            start_symbol,
            rules + [Rule(repetition, (repetition, word), probability) for word in words],
        )
    )
