"""Testing a grammar before any audio exists, on its own sentences passed through a channel."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from semlat.errors import SemlatError
from semlat.evaluation.markdown import format_markdown_table
from semlat.evaluation.wer import GAP, align_words, count_errors
from semlat.files import PathLike
from semlat.grammar.grammar import Grammar, resolve_grammar
from semlat.grammar.language import Language
from semlat.grammar.model import ANY_WORD
from semlat.recognition.phonemes import PhonemeRecogniser
from semlat.simulation.simulator import Simulator

_FREE_TEXT = ("remember", "the", "meeting")
"""Spoken wherever a grammar takes any words. Its own errors are not counted."""
_UNKNOWN = "<unk>"


class NoiseLevelResult(NamedTuple):
    """One level of noise. All are fractions, and errors are those of the closest sentence."""

    phone_errors: float
    word_errors: float
    sentence_errors: float
    meaning_errors: float
    rejected: float
    """The fraction that a recogniser with the default tolerance rejects."""


class Confusion(NamedTuple):
    """The field names are the keys of `semlat assess --json`."""

    said: str
    heard: str
    times: int
    of: int
    """How often the phrase was said."""
    changes_meaning: bool


class _Substitution(NamedTuple):
    reference: str
    hypothesis: str
    changes_meaning: bool


@dataclass(frozen=True)
class Assessment:
    sentences: int
    trials: list[NoiseLevelResult]
    confusions: list[Confusion]
    """Over all the trials, the most easily confused first."""

    def format_report(self, max_confusions: int) -> str:
        heading: tuple[str, ...] = (
            "Phone errors",
            "Word errors",
            "Wrong sentences",
            "Wrong meanings",
            "Rejected",
        )
        text = format_markdown_table(
            heading, ([f"{x:.1%}" for x in entry] for entry in self.trials)
        )
        if not self.confusions:
            return f"{text}\nNo phrase was confused in {self.sentences} sentences.\n"
        rows = (
            (
                reference or "(nothing)",
                hypothesis or "(nothing)",
                f"{count} of {occurrence_count}",
                "yes" if changes_meaning else "no",
            )
            for reference, hypothesis, count, occurrence_count, changes_meaning in self.confusions[
                :max_confusions
            ]
        )
        heading = ("Said", "Heard", "Times", "Changes the meaning")
        return f"{text}\n{format_markdown_table(heading, rows)}"


def assess_grammar(
    grammar: Grammar | PathLike,
    error_rates: Sequence[float],
    sentences: int = 200,
    simulator: Simulator | None = None,
) -> Assessment:
    """Draw sentences as the grammar's weights do, and recognise each at each phone error rate."""
    grammar = resolve_grammar(grammar)
    simulator = simulator or Simulator()
    recogniser = PhonemeRecogniser(grammar, simulator.channel, simulator.pronunciations)
    samples = map(
        _merge_free_text,
        itertools.islice(Language(grammar).sample_sentences(simulator.seed), sentences),
    )
    references = [
        words
        for words in samples
        if words and all(token == ANY_WORD or simulator.pronunciations(token) for token in words)
    ]
    if not references:
        raise SemlatError("none of the sentences drawn from the grammar can be pronounced")
    trials, substitutions = [], list[_Substitution]()
    for rate in error_rates:
        noisy_simulator = simulator.with_error_rate(rate)
        recogniser.channel = noisy_simulator.channel
        hypotheses, meaning_error_count, rejected = [], 0, 0
        for index, words in enumerate(references):
            spoken = [
                token for word in words for token in (_FREE_TEXT if word == ANY_WORD else [word])
            ]
            phones = noisy_simulator(spoken, index=index).heard
            sentence = recogniser.find_sentence(phones)
            hypotheses.append(_merge_free_text(sentence.parsed_as if sentence else []))
            rejected += not recogniser.judge(phones, sentence).in_grammar
            meaning = _get_meaning(recogniser, words)
            meaning_error_count += (is_wrong := _get_meaning(recogniser, hypotheses[-1]) != meaning)
            for pair, changed in _iterate_substitutions(words, hypotheses[-1]):
                substitutions.append(
                    _Substitution(*pair, is_wrong and _get_meaning(recogniser, changed) != meaning)
                )
        ids = [*map(str, range(len(references)))]
        errors = count_errors(
            dict(zip(ids, references, strict=True)), dict(zip(ids, hypotheses, strict=True))
        )
        counts = (int(np.count_nonzero(errors.errors)), meaning_error_count, rejected)
        trials.append(
            NoiseLevelResult(rate, errors.wer / 100, *(count / len(references) for count in counts))
        )
    return Assessment(
        len(references), trials, _rank_confusions(substitutions, references, len(error_rates))
    )


def _rank_confusions(
    substitutions: list[_Substitution], sentences: list[list[str]], trial_count: int
) -> list[Confusion]:
    # Two spaces between words let adjacent occurrences of a phrase both match.
    text = "\n".join(f" {'  '.join(words)} " for words in sentences)
    harmful = {
        (substitution.reference, substitution.hypothesis)
        for substitution in substitutions
        if substitution.changes_meaning
    }
    confusions = []
    for (reference, hypothesis), count in Counter(
        (substitution.reference, substitution.hypothesis) for substitution in substitutions
    ).items():
        phrase_count = (
            text.count(f" {reference.replace(' ', '  ')} ") if reference else len(sentences)
        )
        occurrence_count = max(phrase_count * trial_count, count)
        confusions.append(
            Confusion(
                reference, hypothesis, count, occurrence_count, (reference, hypothesis) in harmful
            )
        )
    return sorted(
        confusions,
        key=lambda entry: (-_estimate_min_rate(entry.times, entry.of), entry),
    )


def _get_meaning(recogniser: PhonemeRecogniser, words: Sequence[str]) -> object:
    """A grammar with no tags or features means just its words."""
    parse = recogniser.parser.find_best_parse(
        [_UNKNOWN if token == ANY_WORD else token for token in words]
    )
    return (parse and parse.meaning) or words


def _merge_free_text(words: Sequence[str]) -> list[str]:
    """With each stretch of free text as one word."""
    return [
        token
        for index, token in enumerate(words)
        if token != ANY_WORD or not index or words[index - 1] != token
    ]


def _iterate_substitutions(
    reference: list[str], hypothesis: list[str]
) -> Iterator[tuple[tuple[str, str], list[str]]]:
    """Yield each misrecognised phrase and its replacement, and the sentence with that error."""
    position = 0
    for is_match, run in itertools.groupby(
        align_words(reference, hypothesis, False), lambda p: p[0] == p[1]
    ):
        phrase, replacement = (
            [word for word in side if word != GAP] for side in zip(*run, strict=True)
        )
        if not is_match:
            changed = [*reference[:position], *replacement, *reference[position + len(phrase) :]]
            yield (" ".join(phrase), " ".join(replacement)), changed
        position += len(phrase)


def _estimate_min_rate(count: int, occurrence_count: int) -> float:
    """The low end of an exact 95% interval, so a rare phrase does not rank first."""
    return float(betaincinv(count, occurrence_count - count + 1, 0.025))
