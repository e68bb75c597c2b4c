"""PocketSphinx's finite-state search, over a grammar's automaton or one word sequence."""

import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pocketsphinx

from semlat.arrays import Floats
from semlat.frontends.sphinx import SAMPLE_RATE, list_lexicon_entries, run_decoder
from semlat.grammar.automaton import Automaton
from semlat.grammar.network import END
from semlat.lattice import Word

FRAME_SHIFT = 0.01

_SCORE_SHIFT = 1024
"""PocketSphinx divides acoustic scores by this to keep them in small integers."""
_VARIANT_SUFFIX = re.compile(r"\(\d+\)$")

Transition = tuple[int, int, float] | tuple[int, int, float, str]


class SphinxAlignment(NamedTuple):
    words: list[Word]
    frame_scores: Floats
    """The acoustic log likelihood below the frame's best state, spread evenly over each word."""


class SphinxGrammarSearch:
    """One decoder, for one thread at a time. Words that cannot be pronounced are never found."""

    def __init__(self, pronounce: Callable[[str], Sequence[Sequence[str]]]) -> None:
        # The last pass is slower, and often stops short of a sentence. Scores are comparable
        # between searches only if every state is evaluated.
        self._decoder = pocketsphinx.Decoder(
            lm=None,
            dict=None,
            bestpath=False,
            compallsen=True,
            samprate=SAMPLE_RATE,
            loglevel="FATAL",
        )
        self._pronounce = pronounce
        self._is_pronounceable: dict[str, bool] = {}
        self._automaton: Automaton | None = None

    def search(
        self, samples: Floats, automaton: Automaton, words: Sequence[str]
    ) -> SphinxAlignment | None:
        """Find the closest sentence, which nearly any sound has. `words` spells the labels."""
        if automaton is not self._automaton:
            first_arc, labels, targets, weights = (array.tolist() for array in automaton)
            final_state = len(first_arc) - 1
            transitions: list[Transition] = []
            for state in range(final_state):
                for arc in range(first_arc[state], first_arc[state + 1]):
                    probability = math.exp(min(weights[arc], 0.0))
                    if labels[arc] == END:
                        transitions.append((state, final_state, probability))
                    elif self._add_word(words[labels[arc]]):
                        transitions.append((state, targets[arc], probability, words[labels[arc]]))
            self._add_search("grammar", final_state, transitions)
            self._automaton = automaton
        return self._run_search("grammar", samples)

    def align(self, samples: Floats, words: Sequence[str]) -> SphinxAlignment | None:
        """Align one or more `words`. None if no alignment survives the beam."""
        if not all(map(self._add_word, words)):
            return None
        transitions: list[Transition] = [(i, i + 1, 1.0, word) for i, word in enumerate(words)]
        self._add_search("alignment", len(words), transitions)
        alignment = self._run_search("alignment", samples)
        return alignment if alignment and len(alignment.words) == len(words) else None

    def _add_word(self, word: str) -> bool:
        if word not in self._is_pronounceable:
            entries = list_lexicon_entries({word: self._pronounce(word)})
            for name, phones in entries:
                self._decoder.add_word(name, phones, update=False)
            self._is_pronounceable[word] = bool(entries)
        return self._is_pronounceable[word]

    def _add_search(self, name: str, final_state: int, transitions: list[Transition]) -> None:
        self._decoder.add_fsg(name, self._decoder.create_fsg(name, 0, final_state, transitions))

    def _run_search(self, name: str, samples: Floats) -> SphinxAlignment | None:
        self._decoder.activate_search(name)
        self._decoder.reinit_feat()
        if not run_decoder(self._decoder, samples):
            return None
        words = []
        frame_scores = np.zeros(self._decoder.n_frames())
        for segment in self._decoder.seg():
            begin, end = segment.start_frame, segment.end_frame + 1
            if segment.ascore > 0 and begin >= 0:
                frame_scores[begin:end] += _SCORE_SHIFT * math.log(segment.ascore) / (end - begin)
            if (word := _VARIANT_SUFFIX.sub("", segment.word)) in self._is_pronounceable:
                words.append(Word(word, begin * FRAME_SHIFT, end * FRAME_SHIFT, 1.0))
        return SphinxAlignment(words, frame_scores)
