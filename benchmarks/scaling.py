"""What a run costs before its first result, and how it scales with jobs and with its length."""

import itertools
import tempfile
from pathlib import Path

from benchmarks.measuring import measure_command

COPIES = 50
STREAMS = (10_000, 100_000)
_RESCORE = "semlat rescore lat.scp --documents utt2doc"


def report_start_up() -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        fresh = {
            "SEMLAT_CACHE": f"{temporary_directory}/models",
            "NUMBA_CACHE_DIR": f"{temporary_directory}/kernels",
        }
        for name, command in (
            ("The first demo, with the compile", "demo"),
            ("Later ones", "demo"),
            ("Help", "--help"),
        ):
            cost = measure_command(f"semlat {command}", Path(temporary_directory), **fresh)
            print(f"| {name} | {cost} |", flush=True)


def report_scaling(directory: Path) -> None:
    """Wall-clock times, so the machine should be idle."""
    with tempfile.TemporaryDirectory() as name:
        temporary_directory = Path(name)
        _write_copy_lists(
            directory, temporary_directory, COPIES * len(_read_document_rows(directory))
        )
        serial, parallel = (
            measure_command(f"{_RESCORE} --jobs {jobs}", temporary_directory) for jobs in (1, 2)
        )
        verdict = "the same" if serial.output == parallel.output else "DIFFERENT"
        print(
            f"{len(serial.output.splitlines()):,} lattices:",
            f"{serial.wall_seconds:.1f} s with one job, {parallel.wall_seconds:.1f} s with two,",
            f"{serial.wall_seconds / parallel.wall_seconds:.2f} times",
        )
        print(
            f"The output is {verdict}.\n\n| Lattices | Jobs | Seconds | Peak |\n|---|---|---|---|"
        )
        measure_command(
            "semlat rescore lattices --no-semantic --beam 3 --format slf -o out/narrow", directory
        )
        for count, jobs in itertools.product(STREAMS, (1, 2)):
            _write_copy_lists(directory, temporary_directory, count, "out/narrow")
            cost = measure_command(f"{_RESCORE} --jobs {jobs} -o hyp", temporary_directory)
            print(
                f"| {count:,} | {jobs} | {cost.wall_seconds:.1f} | {cost.megabytes} MB |",
                flush=True,
            )


def _read_document_rows(directory: Path) -> list[list[str]]:
    return [line.split() for line in (directory / "utt2doc").read_text().splitlines()]


def _write_copy_lists(
    directory: Path, temporary_directory: Path, count: int, name: str = "lattices"
) -> None:
    """The same files under new ids, and in new documents."""
    copies = ((f"{k}-", *row) for k in itertools.count() for row in _read_document_rows(directory))
    with (
        (temporary_directory / "lat.scp").open("w") as index,
        (temporary_directory / "utt2doc").open("w") as documents,
    ):
        for copy, id, document in itertools.islice(copies, count):
            print(copy + id, directory / name / f"{id}.slf", file=index)
            print(copy + id, copy + document, file=documents)
