"""Time the chart parser beside Marpa, genlm-grammar and NLTK, on one core.

    python -m benchmarks.parsers DATA/grammars --genlm-python PYTHON

Needs Debian's libmarpa-r2-perl, and genlm-grammar in another environment, since it pins NumPy.
Times are for a sentence, with the grammar loaded. semlat's include weights, the best tree as text,
and every unification, since each run starts with a new parser.
"""

import argparse
import itertools
import json
import logging
import os
import random
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import nltk

import semlat

PEERS = Path(__file__).parent / "peers"
NLTK_SENTENCES = slice(0, 48, 8)
"""Of the shorter half, since NLTK takes seconds even for those."""
REPEATS = 3


def take_fastest_run(measure: Callable[..., tuple[float, int]]) -> Callable[..., tuple[float, int]]:
    return lambda *arguments: min(measure(*arguments) for _ in range(REPEATS))


@take_fastest_run
def time_semlat(grammar: semlat.Grammar, sentences: list[list[str]]) -> tuple[float, int]:
    list(map(semlat.Parser(grammar).find_best_parse, sentences))  # loads the compiled kernels
    start_time = time.perf_counter()
    parser = semlat.Parser(grammar)
    trees = [parse.tree for words in sentences if (parse := parser.find_best_parse(words))]
    return (time.perf_counter() - start_time) / len(sentences), len(trees)


@take_fastest_run
def time_peer(
    command: list[str | Path], grammar: semlat.Grammar, sentences: list[list[str]]
) -> tuple[float, int]:
    """Peers get the rules as JSON, where words start with `'`. They print seconds and parses."""
    rules = [
        (
            rule.weight,
            rule.lhs.name,
            [f"'{part}" if isinstance(part, str) else part.name for part in rule.rhs],
        )
        for rule in grammar.list_weighted_rules()
    ]
    words = [[f"'{word}" for word in sentence] for sentence in sentences]
    job = json.dumps({"start": grammar.definition.start.name, "rules": rules, "sentences": words})
    seconds, parsed = subprocess.run(
        command, input=job, stdout=subprocess.PIPE, text=True, check=True
    ).stdout.split()
    return float(seconds) / len(sentences), int(parsed)


def time_nltk(text: str, sentences: list[list[str]]) -> tuple[float, int]:
    grammar = nltk.grammar.FeatureGrammar.fromstring(text)
    parser = nltk.parse.FeatureChartParser(grammar, max_time=None)
    start_time = time.perf_counter()
    charts = [parser.chart_parse(words) for words in sentences]  # its trees would cost far more
    seconds = time.perf_counter() - start_time
    spanning_edges = (
        chart.select(start=0, end=chart.num_leaves(), is_complete=True) for chart in charts
    )
    start = grammar.start()[nltk.featstruct.TYPE]
    parsed = sum(
        any(
            not isinstance(edge.lhs(), str) and edge.lhs()[nltk.featstruct.TYPE] == start
            for edge in edges
        )
        for edges in spanning_edges
    )
    return seconds / len(sentences), parsed


def add_agreement_features(grammar: semlat.Grammar) -> str:
    """Add features: each rule's first daughter passes them up, and agrees with the second."""
    generator = random.Random(0)
    lines = [f"%start {grammar.definition.start.name}"]
    for rule in grammar.definition.rules:
        if not rule.daughters:
            number = generator.choice(["num=sg, ", "num=pl, ", *[""] * 14])
            bundle = f"[{number}per={generator.randint(1, 3)}]"
            lines.append(f"{rule.lhs.name}[agr={bundle}] -> {' '.join(map(json.dumps, rule.rhs))}")
            continue
        features = itertools.chain(
            ["[agr=[num=?n, per=?p]]", "[agr=[num=?n]]"], itertools.repeat("")
        )
        daughters = " ".join(daughter.name + next(features) for daughter in rule.daughters)
        lines.append(f"{rule.lhs.name}[agr=[num=?n, per=?p]] -> {daughters}")
    return "\n".join(lines)


def print_row(
    task: str, peer: str, peer_result: tuple[float, int], semlat_result: tuple[float, int]
) -> None:
    peer_ms = 1e3 * peer_result[0]
    semlat_ms = 1e3 * semlat_result[0]
    times = f"{peer_ms:.2f} | {semlat_ms:.2f} | {peer_ms / semlat_ms:.0f}"
    print(f"| {task} | {peer} | {times} | {peer_result[1]}, {semlat_result[1]} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("grammars", type=Path)
    parser.add_argument("--genlm-python")
    args = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    logging.disable()
    print(
        "| Grammar | Peer | Its ms | Our ms | Ratio | Sentences parsed |\n|---|---|---|---|---|---|"
    )
    for name in ("atis", "commandtalk"):
        directory = args.grammars / f"nltk-{name}"
        grammar = semlat.load_grammar(directory / f"{name}.cfg", encoding="latin-1")
        lines = (directory / f"{name}_sentences.txt").read_text("latin-1").splitlines()
        sentences = [line.partition(":")[2].split() for line in lines if line[:1].isdigit()]
        print_row(
            name,
            "Marpa",
            time_peer(["perl", PEERS / "marpa.pl"], grammar, sentences),
            time_semlat(grammar, sentences),
        )
        in_vocabulary = [
            words for words in sentences if not semlat.Parser(grammar).find_oov_words(words)
        ]
        if args.genlm_python:
            peer = [args.genlm_python, PEERS / "genlm_grammar.py"]
            print_row(
                name,
                "genlm-grammar",
                time_peer(peer, grammar, in_vocabulary),
                time_semlat(grammar, in_vocabulary),
            )
        if name == "atis":
            with tempfile.TemporaryDirectory() as scratch:
                text = add_agreement_features(grammar)
                path = Path(scratch, "agreeing.fcfg")
                path.write_text(text)
                short_sentences = sorted(in_vocabulary, key=len)[NLTK_SENTENCES]
                print_row(
                    "atis with features",
                    "NLTK",
                    time_nltk(text, short_sentences),
                    time_semlat(semlat.load_grammar(path), short_sentences),
                )


if __name__ == "__main__":
    main()
