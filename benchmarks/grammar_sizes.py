"""Measure loading, swapping a list, a checksum grammar's memory, and a long stream's chart.

    python -m benchmarks.grammar_sizes COMMANDTALK.cfg SCORES --tokens tokens.txt --grammar G

SCORES are CTC scores of commands in G. Linux only; everything is confined to one core.
"""

import argparse
import itertools
import logging
import os
import random
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from benchmarks.measuring import measure_command

import semlat
from semlat.formats.scores import read_scores

DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


@contextmanager
def report_duration(label: str) -> Iterator[None]:
    start_time = time.perf_counter()
    yield
    print(f"{label}: {time.perf_counter() - start_time:.3f} s", flush=True)


def generate_names(count: int, seed: int) -> list[str]:
    generator = random.Random(seed)
    words = [word for word in semlat.load_lm().vocabulary if word.isalpha()]
    return [" ".join(generator.sample(words, 2)) for _ in range(count)]


def build_checksum_grammar(length: int = 10, modulus: int = 97) -> str:
    """Digit strings whose value leaves 1 when divided by 97, as in an IBAN."""
    lines = [f"S -> N{length}[rest=1]", "N0[rest=0] ->"]
    lines += [
        f"N{k + 1}[rest=?c] -> N{k}[rest=?a] D[v=?d] Step[a=?a, d=?d, c=?c]" for k in range(length)
    ]
    lines += [f"D[v={value}] -> '{word}'" for value, word in enumerate(DIGITS)]
    steps = itertools.product(range(modulus), range(10))
    return "\n".join(
        lines + [f"Step[a={a}, d={d}, c={(10 * a + d) % modulus}] ->" for a, d in steps]
    )


def report_loading(commandtalk: Path, temporary_directory: Path) -> None:
    long_list = generate_names(100_000, 0)
    short_lists = [generate_names(1000, seed) for seed in range(1, 10)]
    path = temporary_directory / "call.fcfg"
    path.write_text("S -> 'call' Name | 'text' Friend\nName -> 'me'\nFriend -> 'you'")
    semlat.Parser(semlat.load_grammar(path)).find_best_parse(["call", "me"])
    os.environ["SEMLAT_CACHE"] = str(temporary_directory)
    for label in ("CommandTalk", "CommandTalk from the cache"):
        with report_duration(label):
            large = semlat.load_grammar(commandtalk, encoding="latin-1")
    for name, text in (
        ("names.txt", "\n".join(long_list)),
        ("names.gram", f"public <s> = {' | '.join(long_list)};"),
    ):
        (temporary_directory / name).write_text(text)
        with report_duration(f"100,000 names in {name}"):
            semlat.load_grammar(temporary_directory / name)
    with report_duration("100,000 names as a list"):
        list_grammar = semlat.load_grammar(path, lists={"Name": long_list})
    for label, grammar, rule in (
        ("100,000 names", list_grammar, "Friend"),
        ("CommandTalk", large, "DYNAMIC_POINT_ID"),
    ):
        seconds = []
        for phrases in short_lists:
            start_time = time.perf_counter()
            grammar = grammar.with_list(rule, phrases)
            semlat.Parser(grammar).find_best_parse(["text", *phrases[0].split()])
            seconds.append(time.perf_counter() - start_time)
        print(f"swapping 1,000 names beside {label}, and a parse: {np.median(seconds):.3f} s")


def report_checksum(temporary_directory: Path) -> None:
    (temporary_directory / "checksum.fcfg").write_text(build_checksum_grammar())
    (temporary_directory / "trivial.cfg").write_text("S -> 'one'")
    measure_command("semlat sample --grammar checksum.fcfg -n 100 > digits", temporary_directory)
    for name in ("trivial.cfg", "checksum.fcfg"):
        print(
            f"{name}, the whole process:",
            measure_command(f"semlat parse --grammar {name} digits", temporary_directory),
        )


def report_stream(recogniser: semlat.CtcRecogniser, files: list[Path]) -> None:
    """Stream one minute of commands ten times, and report the chart's size."""
    stream = semlat.FrameStream(recogniser)
    shift = recogniser.frame_shift
    minute = np.concatenate([read_scores(path) for path in files])[: round(60 / shift)]
    for minutes in range(1, 11):
        results = [result for chunk in np.array_split(minute, 300) for result in stream.feed(chunk)]
        if minutes in (1, 10):
            size = f"{stream.search.allocated_bytes:,} bytes"
            print(f"minute {minutes}: {len(results)} utterances, chart of {size}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commandtalk", type=Path)
    parser.add_argument("scores", type=Path, nargs="+")
    parser.add_argument("--tokens", required=True)
    parser.add_argument("--grammar", required=True)
    args = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    logging.disable()
    with tempfile.TemporaryDirectory() as scratch:
        report_checksum(Path(scratch))  # first, while this process is smaller than its children
        report_loading(args.commandtalk, Path(scratch))
    recogniser = semlat.CtcRecogniser(
        semlat.load_grammar(args.grammar), semlat.Speller.read(args.tokens)
    )
    report_stream(recogniser, args.scores)


if __name__ == "__main__":
    main()
