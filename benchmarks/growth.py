"""Measure how each reader's time and memory grow from a usual size to ten times that.

    python -m benchmarks.growth [NAME...]

Time is CPU time, and memory the growth of a forked process's peak. Linux only.
"""

import json
import logging
import os
import random
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

import semlat
from semlat.formats.audio import Recording
from semlat.formats.recordings import find_documents
from semlat.formats.symbol_tables import SymbolTable
from semlat.semantics.glossary import read_glossary
from semlat.semantics.table import Table, compile_table

SRGS = '<grammar version="1.0" xmlns="http://www.w3.org/2001/06/grammar" xml:lang="en" root="s">'


class Case(NamedTuple):
    typical_size: int
    unit: str
    write: Callable[[Path, int], object]
    read: Callable[[Path], object]


def make_word(number: int) -> str:
    return "".join("bdfgklmnps"[int(digit)] + "aeiou"[number % 5] for digit in str(number))


def sample_words(word_count: int) -> str:
    return " ".join(make_word(random.randrange(5000)) for _ in range(word_count))


def build_text_writer(
    line: Callable[[int], str], head: str = "", tail: str = ""
) -> Callable[[Path, int], int]:
    return lambda path, size: path.write_text(head + "".join(map(line, range(size))) + tail)


def write_slf(path: Path, arcs: int) -> None:
    lines = [f"N={arcs // 10 + 1} L={arcs}"]
    lines += [f"I={node} t={node / 100}" for node in range(arcs // 10 + 1)]
    lines += [
        f"J={n} S={n // 10} E={n // 10 + 1} W={sample_words(1)} a=-9.5 l=-1.5" for n in range(arcs)
    ]
    path.write_text("\n".join([*lines, ""]))


def build_lattice_writer(format: str) -> Callable[[Path, int], None]:
    def write_lattice(path: Path, arcs: int) -> None:
        source = path.with_name("source.slf")
        write_slf(source, arcs)
        semlat.write_lattices(semlat.read_lattices(source), path, format)

    return write_lattice


def write_arpa(path: Path, bigrams: int) -> None:
    size = bigrams // 20
    lines = ["\\data\\", f"ngram 1={size}", f"ngram 2={bigrams}", "\\1-grams:"]
    lines += [f"-4.5 w{n} -0.5" for n in range(size)]
    lines += ["\\2-grams:", *(f"-1.5 w{n // 20} w{n * 7 % size}" for n in range(bigrams))]
    path.write_text("\n".join([*lines, "\\end\\", ""]))


def write_lm_bin(path: Path, bigrams: int) -> None:
    from pocketsphinx import NGramModel

    source = path.with_name("source.arpa")
    write_arpa(source, bigrams)
    model = NGramModel.readfile(str(source))
    model.write(str(path), model.str_to_type("bin"))


def write_table(path: Path, entries: int) -> None:
    source = path.with_name("source.txt")
    write_glossary(source, entries)
    compile_table(read_glossary(source)).save(path)


def count_lattices(path: Path) -> int:
    table = path.with_name(f"{path.name}.words.txt")
    return count_items(semlat.read_lattices(path, words=table if table.exists() else None))


def count_items(items: Iterable[object]) -> int:
    return sum(1 for _ in items)


def build_grammar_case(line: Callable[[int], str], head: str = "", tail: str = "") -> Case:
    return Case(5_000, "rules", build_text_writer(line, head, tail), semlat.load_grammar)


write_glossary = build_text_writer(lambda n: f"{make_word(n)}\t{sample_words(10)}\n")
CASES = {
    "SLF": Case(50_000, "arcs", write_slf, count_lattices),
    "Kaldi, binary": Case(50_000, "arcs", build_lattice_writer("kaldi"), count_lattices),
    "Kaldi, text": Case(50_000, "arcs", build_lattice_writer("kaldi-text"), count_lattices),
    "OpenFst": Case(50_000, "arcs", build_lattice_writer("openfst"), count_lattices),
    "k2": Case(50_000, "arcs", build_lattice_writer("k2"), count_lattices),
    "N-best lists": Case(
        1_000,
        "lists",
        build_text_writer(
            lambda n: json.dumps({"id": n, "hypotheses": [{"text": sample_words(15)}] * 10}) + "\n"
        ),
        count_lattices,
    ),
    "ARPA": Case(200_000, "bigrams", write_arpa, semlat.load_lm),
    "`.lm.bin`": Case(200_000, "bigrams", write_lm_bin, semlat.load_lm),
    "References": Case(
        10_000,
        "lines",
        build_text_writer(lambda n: f"u{n} {sample_words(15)}\n"),
        semlat.read_transcripts,
    ),
    "Document list": Case(
        50_000, "lines", build_text_writer(lambda n: f"u{n} d{n // 50}\n"), semlat.read_documents
    ),
    "`words.txt`": Case(
        50_000, "words", build_text_writer(lambda n: f"w{n} {n}\n"), SymbolTable.read
    ),
    "Lexicon": Case(
        20_000,
        "words",
        build_text_writer(lambda n: f"{make_word(n)} {' '.join(make_word(n))}\n"),
        semlat.load_pronunciations,
    ),
    "Glossary": Case(
        2_000, "entries", write_glossary, lambda path: compile_table(read_glossary(path))
    ),
    "Dictionary table": Case(10_000, "entries", write_table, Table.load),
    "Tagged examples": Case(
        2_000,
        "lines",
        build_text_writer(lambda n: f"{sample_words(6)} [{sample_words(2)}](slot)\n"),
        semlat.read_examples,
    ),
    "Phrase list": build_grammar_case(lambda n: f"{make_word(n)} {sample_words(1)}\n"),
    "JSGF": build_grammar_case(
        lambda n: f"<r{n}> = {sample_words(2)} [<r{n // 2}>];", "public <s> = <r9>;"
    ),
    "ABNF": build_grammar_case(
        lambda n: f"$r{n} = {sample_words(2)} [$r{n // 2}];", "#ABNF 1.0;\nlanguage en; root $r9;"
    ),
    "SRGS XML": build_grammar_case(
        lambda n: f"<item>{make_word(n)} {sample_words(1)}</item>",
        f'{SRGS}<rule id="s"><one-of>',
        "</one-of></rule></grammar>",
    ),
    "`.fcfg`": build_grammar_case(
        lambda n: f"N[k={n % 9}] -> '{make_word(n)}'\n", "S -> N[k=?k] N[k=?k]\n"
    ),
    "Meaning tree": build_grammar_case(
        lambda n: f"%subsumes K{n // 4} K{n + 1}\nK{n + 1} -> 'a'\n", "S -> K0\n"
    ),
    "`wav.scp`": Case(
        10_000,
        "lines",
        build_text_writer(lambda n: f"u{n} audio/{n}.wav\n"),
        lambda path: find_documents(path.rename(path.with_suffix(".scp")), None, "utf-8", False),
    ),
    "Audio": Case(
        300,
        "seconds",
        lambda path, size: soundfile.write(path, np.zeros(8000 * size), 8000, format="WAV"),
        lambda path: count_items(Recording("a", str(path)).read_blocks(16_000)),
    ),
}


def write_case(name: str, path: Path, size: int) -> None:
    CASES[name].write(path, size)


def measure_case(name: str, path: Path) -> tuple[float, float]:
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    start_time = time.process_time()
    CASES[name].read(path)
    after = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.process_time() - start_time, (after - before) / 1024


def main() -> None:
    logging.disable()
    print(
        "| Reader | Usual size | Seconds | At 10 times | MB | At 10 times |",
        "|---" * 6 + "|",
        sep="\n",
    )
    for name in sys.argv[1:] or CASES:
        case = CASES[name]
        figures = []
        with tempfile.TemporaryDirectory() as directory:
            os.environ["SEMLAT_CACHE"] = directory
            warm_up = Path(directory, "warm")
            case.write(warm_up, case.typical_size // 20)
            case.read(warm_up)
            for size in (case.typical_size, 10 * case.typical_size):
                path = Path(directory, str(size))
                with ProcessPoolExecutor(1, get_context("fork")) as writer:
                    writer.submit(write_case, name, path, size).result()
                with ProcessPoolExecutor(1, get_context("fork")) as reader:
                    figures.append(reader.submit(measure_case, name, path).result())
        (seconds, memory), (more_seconds, more_memory) = figures
        size_and_time = f"{case.typical_size:,} {case.unit} | {seconds:.2f} | {more_seconds:.2f}"
        print(f"| {name} | {size_and_time} | {memory:.0f} | {more_memory:.0f} |", flush=True)


if __name__ == "__main__":
    main()
