"""Make k2 lattices of train.py's emissions, and rescore them with and without semlat."""

import argparse
import functools
import itertools
import logging
from collections.abc import Callable
from pathlib import Path

import k2
import torch
from egs.an4 import graphs
from egs.an4.corpus import read_an4
from egs.an4.emissions import save_emissions
from egs.an4.prepare import prepare_lang
from egs.common.comparison import TRANSCRIPTION_THRESHOLDS, format_gain_table

import semlat
import semlat.k2
from semlat.evaluation.icefall import RecognisedUtterance
from semlat.lattice import oracle_path

OUTPUT_BEAM = 16
SETTINGS = list(itertools.product((0.35, 0.5, 0.7, 1.0), (0.0, 3.0, 4.5, 6.0)))
"""LM scales and word bonuses. The development set picks one pair for each system."""
System = Callable[[k2.Fsa, float, float], k2.Fsa]


def build_systems(work_directory: Path, words: k2.SymbolTable) -> dict[str, dict[str, System]]:
    """Return each system's variants, by the prefix of their keys in the result files."""
    trigram = semlat.load_lm(work_directory / "3.arpa")
    grammar = semlat.load_grammar(work_directory / "an4.fcfg")
    g = graphs.prepare_rescoring_graph(
        graphs.read_g(work_directory / "3.arpa", 3, work_directory / "lang")
    )
    intersect_trigram = functools.lru_cache(1)(
        lambda lattice: graphs.intersect_whole_lattice(lattice, g)
    )

    def build_semlat_system(rescorer: semlat.Rescorer, lm: float = 1.0) -> System:
        return lambda lattice, scale, bonus: semlat.k2.rescore_with(
            lattice, words, rescorer, [scale], weights={"words": bonus, "lm": lm}
        )[f"lm_scale_{scale}"]

    def decode_with_k2(lattice: k2.Fsa, scale: float, bonus: float) -> k2.Fsa:
        return graphs.find_best_paths(intersect_trigram(lattice), scale, bonus)

    def build_grammar_system(threshold: float) -> System:
        recogniser = semlat.Recogniser(grammar, threshold=threshold)
        return build_semlat_system(semlat.Rescorer(semantic=False, grammar=recogniser), lm=0.0)

    return {
        "best-path": {"": build_semlat_system(semlat.Rescorer(semantic=False))},
        "k2-trigram": {"": decode_with_k2},
        "trigram": {"": build_semlat_system(semlat.Rescorer(trigram, semantic=False))},
        "trigram-semantics": {"": build_semlat_system(semlat.Rescorer(trigram))},
        "grammar": {
            f"threshold_{threshold}_": build_grammar_system(threshold)
            for threshold in TRANSCRIPTION_THRESHOLDS
        },
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="has an4")
    parser.add_argument("--work", type=Path, default=Path("exp"))
    parser.add_argument("--model", type=Path, help="an icefall TorchScript CTC export")
    parser.add_argument("--bpe-model", type=Path, help="the sentencepiece model of --model")
    args = parser.parse_args()
    if bool(args.model) != bool(args.bpe_model):
        parser.error("--model and --bpe-model go together")
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    parts = read_an4(args.data / "an4")
    work_directory = args.work
    required_file = work_directory / ("features.pt" if args.model else "test-scores.pt")
    if not required_file.exists():
        parser.error(
            f"{required_file} is missing; run egs.an4.train with --work {work_directory} first"
        )
    if args.model:  # the main environment's torch cannot load TorchScript
        prepare_lang(parts["train"], work_directory, args.bpe_model)
        save_emissions(torch.jit.load(args.model, map_location="cpu").eval(), work_directory)
    words = k2.SymbolTable.from_file(work_directory / "lang/words.txt")
    hlg = graphs.make_hlg(
        graphs.read_g(work_directory / "1.arpa", 1, work_directory / "lang"),
        work_directory / "lang",
    )

    lattices = {}
    for part in ("dev", "test"):
        scores, frames = torch.load(work_directory / f"{part}-scores.pt", weights_only=True)
        lattices[part] = graphs.get_lattice(scores, frames, hlg, OUTPUT_BEAM)
        semlat.k2.save_lattices(
            work_directory / f"{part}.pt",
            lattices[part],
            words,
            [utterance.id for utterance in parts[part]],
        )

    def decode_part(
        part: str, system: System, scale: float, bonus: float
    ) -> list[RecognisedUtterance]:
        texts = zip(
            parts[part], graphs.get_texts(system(lattices[part], scale, bonus)), strict=True
        )
        return [
            (utterance.id, utterance.words, [words[id] for id in ids]) for utterance, ids in texts
        ]

    references = {utterance.id: utterance.words for utterance in parts["test"]}
    errors = {}
    for name, variants in build_systems(work_directory, words).items():
        settings = {
            f"{prefix}lm_scale_{scale}_word_bonus_{bonus}": (system, scale, bonus)
            for prefix, system in variants.items()
            for scale, bonus in SETTINGS
        }
        dev_results = {key: decode_part("dev", *setting) for key, setting in settings.items()}
        rates = semlat.k2.save_results(work_directory / name, "dev", dev_results)
        key = min(rates, key=rates.__getitem__)
        logging.info("%s: %s, with %.2f%% on the development set", name, key, rates[key])
        results = decode_part("test", *settings[key])
        semlat.k2.save_results(work_directory / name, "test", {key: results})
        errors[name] = semlat.count_errors(
            references, {id: hypothesis for id, _, hypothesis in results}
        )
    saved_lattices = semlat.read_lattices(work_directory / "test.pt")
    oracle_words = {
        lattice.id: lattice.words(oracle_path(lattice, references[lattice.id])[0])
        for lattice in saved_lattices
    }
    errors["oracle"] = semlat.count_errors(references, oracle_words)
    print(
        format_gain_table(
            errors, [*((name, "best-path") for name in errors), ("grammar", "k2-trigram")]
        )
    )


if __name__ == "__main__":
    main()
