"""Report how often the callers' values are right, with no target, the right one and a wrong one."""

import argparse
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from egs.bank.corpus import QUESTION_PATTERNS, Reply, read_replies
from egs.common.emissions import PARAKEET, WAV2VEC2, EmissionCache
from egs.common.encodings import PARAKEET_TDT, EncodingCache
from egs.common.rates import format_rate

import semlat
from semlat.ctc.emissions import compute_log_probabilities
from semlat.evaluation.markdown import format_markdown_table
from semlat.frontends.sequence import Encoding, Hypothesis
from semlat.recognition.options import GrammarOptions
from semlat.recognition.sequence import SequenceRecogniser

GRAMMAR = semlat.load_grammar(Path(__file__).with_name("bank.gram"))
SLOTS = list(QUESTION_PATTERNS)
PARSERS = {slot: semlat.Parser(GRAMMAR.with_target(slot)) for slot in SLOTS}

Meaning = Mapping[str, Any]


class Recognition(NamedTuple):
    """One model's output for one reply."""

    transcript: list[str]
    """Without the grammar."""
    recognise: Callable[[str | None], semlat.Result]
    """Applies the grammar under a target."""


def iterate_ctc_recognitions(
    model_name: str, replies: Sequence[Reply], work_directory: Path
) -> Iterator[Recognition]:
    model = EmissionCache(model_name, work_directory)
    recogniser = semlat.CtcRecogniser(GRAMMAR, model.speller, frame_shift=model.frame_shift)

    def recognise(reply: Reply, target: str | None) -> semlat.Result:
        return recogniser.with_target(target)(model.get_emissions(reply.id, reply.load_samples))

    for reply in replies:
        emissions = model.get_emissions(reply.id, reply.load_samples)
        logprobs = compute_log_probabilities(emissions, len(model.speller.tokens))
        words = recogniser.search.spell_words(logprobs.argmax(axis=1), logprobs)
        yield Recognition([word.word for word in words], partial(recognise, reply))


def iterate_transducer_recognitions(
    replies: Sequence[Reply], work_directory: Path
) -> Iterator[Recognition]:
    cache = EncodingCache(PARAKEET_TDT, work_directory)
    recogniser = SequenceRecogniser(GRAMMAR, cache.model, GrammarOptions())

    def recognise(encoding: Encoding, free: list[Hypothesis], target: str | None) -> semlat.Result:
        (searches,) = recogniser.search([encoding], [free], [target])
        return recogniser.with_target(target).decide(searches, "reply")

    for reply in replies:
        encoding = cache.get_encoding(reply.id, reply.load_samples())
        (free,) = cache.model.search([encoding])
        words = free[0].join_words(cache.model.speller) if free else []
        yield Recognition([word.word for word in words], partial(recognise, encoding, free))


RECOGNITIONS_BY_MODEL: dict[str, Callable[..., Iterator[Recognition]]] = {
    "parakeet": partial(iterate_ctc_recognitions, PARAKEET),
    "wav2vec2": partial(iterate_ctc_recognitions, WAV2VEC2),
    "transducer": iterate_transducer_recognitions,
}


def parse_transcript(words: Sequence[str], slot: str) -> Meaning:
    parse = PARSERS[slot].find_best_parse(words)
    return parse.meaning if parse else {}


def parse_longest_span(words: Sequence[str], slot: str) -> Meaning:
    """Ignore all other words, as a keyword spotter would, negations included."""
    spans = (
        words[begin : begin + length]
        for length in range(len(words), 0, -1)
        for begin in range(len(words) - length + 1)
    )
    known_spans = (span for span in spans if not PARSERS[slot].find_oov_words(span))
    return next(filter(None, (parse_transcript(span, slot) for span in known_spans)), {})


def compute_meanings(recognition: Recognition, slot: str, wrong_slot: str) -> dict[str, Meaning]:
    return {
        "Transcript, parsed": parse_transcript(recognition.transcript, slot),
        "Transcript, longest span parsed": parse_longest_span(recognition.transcript, slot),
        "Grammar, no target": recognition.recognise(None).meaning,
        "Grammar, right target": recognition.recognise(slot).meaning,
        "Grammar, wrong target": recognition.recognise(wrong_slot).meaning,
    }


def format_count(hits: Sequence[bool], replies: Sequence[Reply]) -> str:
    return f"{sum(hits)}: {format_rate(hits, [reply.caller for reply in replies])}"


def print_report(replies: Sequence[Reply], meanings: Sequence[dict[str, Meaning]]) -> None:
    answers = [reply for reply in replies if reply.slot]
    others = [reply for reply in replies if not reply.slot]
    rows = []
    errors = {}
    for system in meanings[0]:
        found = {reply: x[system] for reply, x in zip(replies, meanings, strict=True)}
        is_right = [reply.is_answered_by(found[reply]) for reply in answers]
        errors[system] = [not hit for hit in is_right]
        is_wrong = [bool(found[x]) and not hit for x, hit in zip(answers, is_right, strict=True)]
        is_accepted = [bool(found[reply]) for reply in others]
        cells = (is_right, answers), (is_wrong, answers), (is_accepted, others)
        rows.append([system, *(format_count(*cell) for cell in cells)])
    header = (
        "",
        f"Right, of {len(answers)}",
        "Wrong but accepted",
        f"Accepted, of {len(others)} others",
    )
    print(format_markdown_table(header, rows))
    for baseline in list(errors)[:2]:
        pairs = list(zip(errors[baseline], errors["Grammar, right target"], strict=True))
        gains = [before - after for before, after in pairs]
        interval = format_rate(gains, [reply.caller for reply in answers])
        print(f"right target against {baseline!r}: {interval} points,", end=" ")
        print(f"{gains.count(1)} fixed and {gains.count(-1)} lost")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the evaluation data")
    parser.add_argument("--work", type=Path, default=Path("exp"))
    parser.add_argument("--part", choices=("dev", "test"), default="test")
    parser.add_argument(
        "--models", nargs="+", choices=RECOGNITIONS_BY_MODEL, default=RECOGNITIONS_BY_MODEL
    )
    parser.add_argument("--errors", action="store_true", help="list those of the right target")
    args = parser.parse_args()
    replies = read_replies(args.data, args.part)
    for model in args.models:
        print(f"\n## {model}\n")
        meanings = []
        recognitions = RECOGNITIONS_BY_MODEL[model](replies, args.work)
        for index, (reply, recognition) in enumerate(zip(replies, recognitions, strict=True)):
            # A reply to another question takes each target in turn.
            slot = reply.slot or SLOTS[index % len(SLOTS)]
            wrong_slots = [other for other in SLOTS if other != slot]
            meanings.append(compute_meanings(recognition, slot, wrong_slots[index % 3]))
            if args.errors and not reply.is_answered_by(meanings[-1]["Grammar, right target"]):
                understanding = recognition.recognise(slot).understanding
                print(reply.transcript, "|", *recognition.transcript, "|", end=" ")
                print(understanding.meaning or understanding.closest, understanding.reason, end=" ")
                print(f"{understanding.confidence:.2f}")
        print_report(replies, meanings)


if __name__ == "__main__":
    main()
