"""Learn a grammar from AN4's transcripts, and add it and targets to the other knowledge sources.

It reads the lattices and the trigram that run.py saved, and needs neither torch nor k2.
"""

import argparse
import itertools
import logging
import re
from pathlib import Path

from egs.common.comparison import TRANSCRIPTION_THRESHOLDS, Dataset
from egs.common.whole_system import evaluate_whole_system, format_whole_system_table

import semlat
from semlat.grammar.types.builtin_type import parse_number_words
from semlat.lattice.symbols import normalize_word
from semlat.learning.grammar.examples import Unit

QUESTIONS = ("Surname", "FirstName", "HouseNumber", "Street", "City", "Zip", "Phone", "Date")
"""What the speakers of the utterances `cen1` to `cen8` were asked. The others read commands."""


def get_question(id: str) -> str:
    return QUESTIONS[int(id[3]) - 1] if id.startswith("cen") else "Command"


def tag_transcript(id: str, words: list[str]) -> Unit:
    """Tag by rule: spelled names have one tag, and command codes and numbers one each."""
    question_name = get_question(id)

    def get_tag(word: str) -> str | None:
        if len(word) == 1 and question_name not in ("City", "Date"):
            return "code" if question_name in ("Command", "HouseNumber") else "spelling"
        is_number = word in ("oh", "hundred", "thousand") or parse_number_words([word]) is not None
        return "number" if is_number and question_name in ("Command", "HouseNumber") else None

    runs = ((tag, tuple(run)) for tag, run in itertools.groupby(words, get_tag))
    return Unit(
        question_name,
        tuple(part for tag, run in runs for part in ([Unit(tag, run)] if tag else run)),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="has an4")
    parser.add_argument("--work", type=Path, default=Path("exp"))
    args = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    text = "".join(path.read_text() for path in sorted(args.data.glob("an4/etc/*.transcription")))
    references = {
        id: [normalize_word(word) for word in words.split() if word[0] != "<"]
        for words, id in re.findall(r"(.*)\((\S+)\)", text)
    }
    datasets = []
    for part in ("dev", "test"):
        lattices = list(semlat.read_lattices(args.work / f"{part}.pt"))
        datasets.append(
            Dataset(
                lattices,
                {lattice.id: references[lattice.id] for lattice in lattices},
                None,
                normalize_word,
            )
        )
    development, test = datasets
    training = [
        id for id in references if id not in development.references and id not in test.references
    ]

    lm = semlat.load_lm(args.work / "3.arpa")
    learned = semlat.learn(
        (tag_transcript(id, references[id]) for id in training),
        vocabulary=lm.compute_unigram_probabilities(),
    )
    learned.save(args.work / "learned.fcfg")
    grammar = semlat.load_grammar(args.work / "learned.fcfg")
    targets = {id: get_question(id) for id in references}

    def build_rescorer(threshold: float, lm_weight: float, bonus: float) -> semlat.Rescorer:
        recogniser = semlat.Recogniser(grammar, search="delve", threshold=threshold)
        weights = semlat.Weights.of(lm_weight, -bonus).updated(semlat.Weights({"lm": 0.0}))
        return semlat.Rescorer(semantic=False, grammar=recogniser, weights=weights)

    settings = itertools.product(TRANSCRIPTION_THRESHOLDS, (0.5, 0.7, 1.0), (3.0, 4.5))
    best = min(settings, key=lambda setting: development.evaluate(build_rescorer(*setting)).wer)
    logging.info("the grammar alone: threshold %s, LM weight %s, word bonus %s", *best)
    errors = evaluate_whole_system(
        lm, grammar, targets, development, test, semlat.Weights.of(0.5, -4.5)
    )
    print(format_whole_system_table(errors))
    grammar_errors = test.evaluate(build_rescorer(*best))
    gain = semlat.paired_gain(errors["n-gram"], grammar_errors)
    print(f"The learned grammar alone: {grammar_errors}, {gain}")


if __name__ == "__main__":
    main()
