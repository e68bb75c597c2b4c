"""Tune the bundled trigram's weights for one CTC model on dev-other, and report test-clean."""

import argparse
import itertools
from pathlib import Path

import numpy as np

import semlat
from semlat.evaluation.wer import ErrorCounts

LM_WEIGHTS = (0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6)
WORD_BONUSES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0)


def read_references(subset_directory: Path, emission_directory: Path) -> dict[str, list[str]]:
    """Read the transcripts of those utterances that have emissions."""
    return {
        id: words
        for path in sorted(subset_directory.rglob("*.trans.txt"))
        for id, words in semlat.read_transcripts(path).items()
        if (emission_directory / f"{id}.npy").exists()
    }


def count_errors(
    transcriber: semlat.Transcriber, references: dict[str, list[str]], emission_directory: Path
) -> ErrorCounts:
    hypotheses = {
        id: semlat.Result.from_best_path(
            transcriber(np.load(emission_directory / f"{id}.npy"))
        ).text.split()
        for id in references
    }
    return semlat.count_errors(references, hypotheses)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("emissions", type=Path, help="a directory of UTTERANCE.npy logits")
    parser.add_argument("--tokens", type=Path, required=True)
    parser.add_argument("--data", type=Path, required=True, help="LibriSpeech's top directory")
    args = parser.parse_args()
    speller = semlat.Speller.read(args.tokens)
    lm = semlat.load_lm()
    development = read_references(args.data / "dev-other", args.emissions)
    test = read_references(args.data / "test-clean", args.emissions)

    wer_by_weights = {}
    for lm_weight, bonus in itertools.product(LM_WEIGHTS, WORD_BONUSES):
        transcriber = semlat.Transcriber(speller, lm, weights={"lm": lm_weight, "words": bonus})
        wer = count_errors(transcriber, development, args.emissions).wer
        wer_by_weights[lm_weight, bonus] = wer
        print(f"lm={lm_weight} words={bonus}: {wer:.2f}")
    lm_weight, bonus = min(wer_by_weights, key=wer_by_weights.__getitem__)

    systems = {
        "no LM": semlat.Transcriber(speller, None),
        "default weights": semlat.Transcriber(speller, lm),
        f"lm={lm_weight} words={bonus}": semlat.Transcriber(
            speller, lm, weights={"lm": lm_weight, "words": bonus}
        ),
    }
    for subset, references in (("dev-other", development), ("test-clean", test)):
        if references:
            print(f"{subset}, {len(references)} utterances")
            errors = {
                name: count_errors(transcriber, references, args.emissions)
                for name, transcriber in systems.items()
            }
            for name, counts in errors.items():
                print(
                    f"| {name} | {counts.wer:.2f} | {semlat.paired_gain(errors['no LM'], counts)} |"
                )


if __name__ == "__main__":
    main()
