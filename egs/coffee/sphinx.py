"""PocketSphinx on the benchmark: with its own JSGF search, and with semlat."""

import argparse
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pocketsphinx
from egs.coffee.corpus import GRAMMAR, Order, read_orders
from egs.common.emissions import SAMPLE_RATE

import semlat
from semlat.evaluation.markdown import format_markdown_table
from semlat.frontends.sphinx import run_decoder

ORDER_STEP = 13
Recognise = Callable[[Order], Mapping[str, Any]]


def build_jsgf_search() -> Recognise:
    """Its words count if they are a sentence of the grammar."""
    # With its last pass on, the JSGF search is slower and often stops short of a sentence.
    jsgf = {"jsgf": str(Path(__file__).with_name("coffee.gram")), "bestpath": False}
    decoder = pocketsphinx.Decoder(loglevel="FATAL", **jsgf)

    def recognise(order: Order) -> Mapping[str, Any]:
        parse = semlat.Parser(GRAMMAR).find_best_parse(
            run_decoder(decoder, order.load_samples()).split()
        )
        return parse.meaning if parse else {}

    return recognise


def build_semlat_search() -> Recognise:
    decoder = semlat.Decoder(grammar=GRAMMAR)
    return lambda order: (
        decoder.decode_samples(order.load_samples(), SAMPLE_RATE)[0].understanding.meaning
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="has the directory coffee")
    orders = read_orders(parser.parse_args().data, "test")[::ORDER_STEP]
    systems = {"JSGF search": build_jsgf_search(), "semlat": build_semlat_search()}
    rows = []
    for name, recognise in systems.items():
        meanings = [recognise(order) for order in orders]
        correct_count = sum(map(Order.is_understood, orders, meanings))
        accepted_count = sum(map(bool, meanings))
        rows.append(
            (name, correct_count, accepted_count - correct_count, len(orders) - accepted_count)
        )
    print(format_markdown_table(("PocketSphinx", "Right", "Wrong", "Rejected"), rows))


if __name__ == "__main__":
    main()
