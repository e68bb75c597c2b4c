"""Rerun Hemphill and Picone's experiments, on strings that are joined from spoken digits."""

import argparse
import importlib.util
import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from egs.digits.local import checksum, corpus, tables, tasks
from egs.digits.local.commands import build_command_task

import semlat
from semlat.frontends.hmm import build_word_loop

STAGES = ("tables", "expansion", "checksum")
MEMORY_BEAMS = {"ULCD": 15, "RM": 20, "CKCD": 30}
EXPANSION_BEAM = 15
EXPANSION_STRINGS = 8


def run_stages(args: argparse.Namespace) -> Iterator[str]:
    speakers = corpus.DEVELOPMENT_SPEAKERS if args.development else corpus.TEST_SPEAKERS
    recordings = corpus.read_digits(args.data / "digits")
    models = tasks.train_held_out_models(recordings, speakers, args.work)
    unchecked = corpus.join_digits(recordings, speakers, args.strings, has_checksum=False)
    checked = corpus.join_digits(recordings, speakers, args.strings, has_checksum=True)
    loop = build_word_loop(corpus.DIGITS)
    grammar = semlat.load_grammar(Path(__file__).with_name("checksum.fcfg"))

    if "tables" in args.stages:
        paper_tasks = [
            tasks.build_digit_task("ULCD", loop, unchecked, models),
            build_command_task(args.data / "grammars/nltk-commandtalk", len(checked)),
            tasks.build_digit_task("CKCD", grammar, checked, models),
        ]
        yield tables.format_size_table(paper_tasks)
        results = [(task, tables.compare_searches(task)) for task in paper_tasks]
        yield tables.format_time_table(results, find_k2_search())
        yield tables.format_accuracy_table(*results[-1])
        memory_tasks = [tasks.build_digit_task("ULCD", loop, checked, models), *paper_tasks[1:]]
        yield tables.format_memory_table([(task, MEMORY_BEAMS[task.name]) for task in memory_tasks])
        yield tables.format_identity_table(paper_tasks)
    if "expansion" in args.stages:
        sample = checked[: min(EXPANSION_STRINGS, args.strings)]
        yield checksum.format_expansion_table(grammar, sample, models[speakers[0]], EXPANSION_BEAM)
    if "checksum" in args.stages:
        development = corpus.join_digits(
            recordings, corpus.DEVELOPMENT_SPEAKERS, args.strings, has_checksum=True
        )
        all_models = models | tasks.train_held_out_models(
            recordings, corpus.DEVELOPMENT_SPEAKERS, args.work
        )
        decoders: dict[str, checksum.Decode] = {
            "HMMs": partial(checksum.decode_with_hmms, all_models)
        }
        decoders |= {name: partial(checksum.decode_with_ctc, name, args.work) for name in args.ctc}
        systems = {
            name: [
                decode(
                    constraint, checked, checksum.tune_threshold(decode, constraint, development)
                )
                for constraint in (tasks.build_fixed_length_grammar(), grammar)
            ]
            for name, decode in decoders.items()
        }
        yield checksum.format_checksum_table(checked, systems)
        references = {string.id: string.words for string in unchecked}
        hypotheses = checksum.decode_with_hmms(models, None, unchecked, 0.0)
        yield f"ULCD: {semlat.count_errors(references, hypotheses)}\n"


def find_k2_search() -> tables.Peer | None:
    if importlib.util.find_spec("k2") is None:
        return None
    from egs.digits.local.k2_search import build_k2_search

    return build_k2_search


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="has digits and grammars")
    parser.add_argument("--work", type=Path, default=Path("exp"))
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=list(STAGES))
    parser.add_argument("--strings", type=int, default=35, help="for each speaker and task")
    parser.add_argument("--ctc", nargs="*", default=[], help="transformers CTC models")
    parser.add_argument("--development", action="store_true", help="test the other speakers")
    args = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    args.work.mkdir(parents=True, exist_ok=True)
    for table in run_stages(args):
        print(table, flush=True)


if __name__ == "__main__":
    main()
