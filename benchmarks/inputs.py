"""Make the directories `small` and `large`, which hold inputs of the same names for every feature.

    python -m benchmarks.inputs DATA WORK SEED

No weight or setting was chosen on any of them, and the seed draws new sentences and noise.
"""

import io
import random
import shutil
import sys
import tarfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from benchmarks.measuring import BENCHMARK_DIRECTORY, measure_command
from egs.digits.local.corpus import DIGITS

import semlat
from semlat.files import open_output
from semlat.formats.audio import Recording

MODEL = "facebook/wav2vec2-base-960h"


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with open_output(path) as stream:
        stream.writelines(f"{line}\n".encode() for line in lines)


def link_files(directory: Path, files: Iterable[Path]) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    for file in files:
        (directory / file.name).symlink_to(file)


def compute_emissions(recordings: list[Path], directory: Path) -> list[Path]:
    """Return the path of each recording's emissions, which are cached across seeds."""
    paths = [directory / f"{recording.stem}.npy" for recording in recordings]
    if missing := [pair for pair in zip(recordings, paths, strict=True) if not pair[1].exists()]:
        from semlat.frontends.transformer import TransformersModel

        model = TransformersModel(MODEL)
        write_lines(
            directory / "tokens.txt",
            (f"{token} {index}" for index, token in enumerate(model.tokens)),
        )
        for recording, path in missing:
            samples = np.concatenate(
                [*Recording("", str(recording)).read_blocks(model.sample_rate)]
            )
            array = io.BytesIO()
            np.save(array, model(samples))
            with open_output(path) as stream:
                stream.write(array.getvalue())
    return paths


def prepare_lattices(data: Path, work_directory: Path, directory: Path, count: int | None) -> None:
    if not (source := work_directory / "test").exists():
        with tarfile.open(data / "librispeech/lattices-test.tar.xz") as archive:
            archive.extractall(work_directory, filter="data")
    files = sorted(source.glob("*.slf"))[:count]
    link_files(directory / "lattices", files)
    link_files(directory / "few", files[:10])
    ids = {file.stem for file in files}
    for name in ("text", "utt2doc", "decoder.hyp"):
        lines = (source / name).read_text().splitlines()
        write_lines(directory / name, (line for line in lines if line.split()[0] in ids))
    write_lines(
        directory / "prose.txt", map(" ".join, semlat.read_transcripts(directory / "text").values())
    )
    # Without times Kaldi has no strings of transition-ids to carry, which is its fastest case.
    scored = list(semlat.Rescorer(semantic=False, beam=10).score(semlat.read_lattices(files)))
    semlat.write_lattices(
        (replace(lattice, times=None) for lattice in scored), directory / "lat.ark", "kaldi"
    )
    semlat.write_lattices(scored, directory / "lat.pt", "k2")
    for name in ("nbest.jsonl", "text"):
        lines = (data / "librispeech/nbest-test-other" / name).read_text().splitlines()
        write_lines(directory / f"lists/{name}", lines[:count])


def prepare_speech(data: Path, work_directory: Path, directory: Path, count: int | None) -> None:
    prose = sorted((data / "librispeech/test-other").rglob("*.flac"))
    orders = sorted((data / "coffee/speech/clean").iterdir())[1::2][:50]
    for name, recordings in (("prose", prose), ("order", orders)):
        link_files(directory / f"{name}-audio", recordings[: count or 8])
        link_files(
            directory / f"{name}-scores",
            compute_emissions(recordings, work_directory / "scores")[:count],
        )
    link_files(directory, [work_directory / "scores/tokens.txt"])


def prepare_digits(data: Path, directory: Path, count: int | None) -> None:
    files = sorted((data / "digits/recordings").iterdir())[:: 40 if count else 1]
    link_files(directory / "digits", files)
    write_lines(
        directory / "digits/text", (f"{file.stem} {DIGITS[int(file.stem[0])]}" for file in files)
    )
    measure_command("semlat learn digits -o digits.npz", directory)


def prepare_grammars(data: Path, directory: Path, count: int | None, seed: int) -> None:
    shutil.copy(BENCHMARK_DIRECTORY.parent / "egs/coffee/coffee.fcfg", directory)
    link_files(directory, [data / "grammars/nltk-commandtalk/commandtalk.cfg"])
    steps = (
        f"semlat sample --grammar coffee.fcfg -n {count or 300} --seed {seed} > orders.txt",
        f"semlat simulate orders.txt --seed {seed} --error-rate 10% -o orders",
        "semlat convert orders -o orders.pt",
        f"semlat sample --grammar commandtalk.cfg --encoding latin-1 -n {count or 2000}"
        f" --seed {seed} > commands.txt",
    )
    measure_command(" && ".join(steps), directory)
    examples = sorted(data.glob("snips/*/validate_GetW*" if count else "snips/[!P]*/train_*"))
    link_files(directory / "examples", examples)

    sample = random.Random(seed).sample
    words = [word for word in semlat.load_lm().vocabulary if word.isalpha()]
    write_lines(
        directory / "names.txt",
        (" ".join(sample(words, 2)) for _ in range(10 if count else 20_000)),
    )
    terms = sample(words, 10 if count else 20_000)
    write_lines(
        directory / "glossary.tsv", (f"{term}\t{' '.join(sample(words, 10))}" for term in terms)
    )
    write_lines(
        directory / "lang/words.txt",
        (f"{word} {index}" for index, word in enumerate(["<eps>", *words])),
    )
    shutil.copy(directory / "tokens.txt", directory / "lang")


def main() -> None:
    data, work_directory, seed = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])
    if not (work_directory / "lm.arpa").exists():
        measure_command("semlat convert pocketsphinx -o lm.arpa", work_directory)
    for size, count in (("small", 1), ("large", None)):
        directory = work_directory / size
        shutil.rmtree(directory, ignore_errors=True)
        prepare_lattices(data, work_directory, directory, count)
        prepare_speech(data, work_directory, directory, count)
        prepare_digits(data, directory, count)
        prepare_grammars(data, directory, count, seed)


if __name__ == "__main__":
    main()
