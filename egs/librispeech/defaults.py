"""On new speakers, compare the default weights with those fitted on twelve speakers."""

import argparse
from dataclasses import replace
from pathlib import Path

from egs.common.comparison import Dataset, format_gain_table
from egs.librispeech.prepare import decode_chapters, prepare_lattices

from semlat import Rescorer, tune
from semlat.evaluation.normalisation import Normaliser

CHAPTER_COUNT = 5
MAX_CHAPTER_SECONDS = 180.0


def prepare_held_out_lattices(data: Path, directory: Path) -> None:
    """Decode the start of `CHAPTER_COUNT` chapters of test-clean, each by another speaker."""
    if not (directory / "text").exists():
        paths = sorted(data.glob("test-clean/*/*/*.trans.txt"))
        chapters = ["/".join(path.parent.parts[-2:]) for path in paths[::2][:CHAPTER_COUNT]]
        decode_chapters(data, chapters, directory, MAX_CHAPTER_SECONDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="LibriSpeech's top directory")
    parser.add_argument("--work", type=Path, default=Path("exp"))
    arguments = parser.parse_args()
    spelling = Normaliser().with_variants(Path(__file__).with_name("spellings.txt"))
    prepare_lattices(arguments.data, arguments.work)
    first, second = (Dataset.read(arguments.work / x, spelling) for x in ("tune", "test"))
    lattices = first.lattices + second.lattices
    references = {**first.references, **second.references}
    documents = {**(first.documents or {}), **(second.documents or {})}
    weights = tune(Rescorer(), lattices, references, documents, spelling=spelling).weights
    print(weights.lattice)
    prepare_held_out_lattices(arguments.data, arguments.work / "test-clean")
    dataset = Dataset.read(arguments.work / "test-clean", spelling)
    systems = {
        "--no-semantic": dataset.evaluate(Rescorer(semantic=False)),
        "In documents": dataset.evaluate(Rescorer()),
        "Each utterance alone": replace(dataset, documents=None).evaluate(Rescorer()),
        "Refitted": dataset.evaluate(Rescorer(weights=weights)),
    }
    pairs = [(name, "--no-semantic") for name in list(systems)[1:]] + [("Refitted", "In documents")]
    print(format_gain_table(systems, pairs))


if __name__ == "__main__":
    main()
