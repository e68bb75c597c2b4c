"""The benchmark's recordings in noise, and other sounds, each in a `dev` and a `test` half."""

import json
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from egs.acceptance.corpus import read_kitchen_noise
from egs.common.emissions import SAMPLE_RATE, read_audio
from egs.common.noise import add_noise, select_excerpt

import semlat
from semlat.arrays import Floats

GRAMMAR = semlat.load_grammar(Path(__file__).with_name("coffee.fcfg"))
SNR_GROUPS: dict[str, tuple[tuple[int | None, ...], ...]] = {
    "dev": ((6, 9, 12), (15, 18, 21, 24, None, None, 6)),
    "test": ((6, 9), (12, 15, 18), (21, 24, None, None)),
    "whole-test": tuple((snr,) for snr in (6, 9, 12, 15, 18, 21, 24, None)),
}
"""Each order is mixed at one SNR of each group, in turn, since emissions are costly. None is the
clean recording."""

_OTHER_REQUESTS = ("please cancel", "never bring me", "remove", "how much is")


@dataclass(frozen=True)
class Order:
    id: str
    load_samples: Callable[[], Floats]
    recording: str = ""
    snr: int | None = None
    slots: Mapping[str, str] = field(default_factory=dict)

    def is_understood(self, meaning: Mapping[str, Any]) -> bool:
        """By the benchmark's rule, under which an extra slot is no error."""
        return bool(self.slots) and self.slots.items() <= meaning.items()


def read_orders(data_directory: Path, part: str) -> list[Order]:
    labels = json.loads((data_directory / "coffee/label/label.json").read_text())
    paths = sorted((data_directory / "coffee/speech/clean").iterdir())[part != "dev" :: 2]

    def load_samples(path: Path, snr: int | None) -> Floats:
        if snr is None:
            return read_audio(path)
        noise = read_kitchen_noise(data_directory)
        return add_noise(read_audio(path), noise, snr, f"{path.stem} {snr}")

    orders = {}
    for snrs in SNR_GROUPS[part]:
        for index, path in enumerate(paths):
            snr = snrs[index % len(snrs)]
            slots = labels[f"{path.stem}.wav"]["slots"]
            slots = {name: value.strip() for name, value in slots.items()}
            order_id = f"{path.stem}-{snr or 'clean'}"
            loader = partial(load_samples, path, snr)
            orders[order_id] = Order(order_id, loader, path.stem, snr, slots)
    return list(orders.values())


def read_non_speech(data_directory: Path, part: str) -> list[Order]:
    """Kitchen noise alone, digital silence and faint hiss."""
    noise = read_kitchen_noise(data_directory)
    sounds = [
        Order(f"noise-{index}", partial(select_excerpt, noise, 5 * SAMPLE_RATE, str(index)))
        for index in range(20)
    ]
    for index, level in enumerate((0, 0, 1e-4, 1e-4)):
        hiss = np.random.default_rng(index).normal(0, level, (3 + index) * SAMPLE_RATE)
        sounds.append(Order(f"silence-{index}", hiss.copy))
    return sounds[part != "dev" :: 2]


def build_off_menu_grammar(order: Order) -> semlat.Grammar:
    """The benchmark's grammar without the drink of `order`."""
    return _build_grammar_without(order.slots["coffeeDrink"])


def build_other_request_grammar(order: Order) -> semlat.Grammar:
    """The benchmark's grammar with sentences that begin otherwise, as with "please cancel"."""
    index = zlib.crc32(order.id.encode()) % len(_OTHER_REQUESTS)
    return _build_grammar_with_request(_OTHER_REQUESTS[index])


@cache
def _build_grammar_without(drink: str) -> semlat.Grammar:
    rules = [rule for rule in GRAMMAR.definition.rules if rule.lhs.name == "Drink"]
    drinks = {" ".join(map(str, rule.rhs)) for rule in rules}
    return GRAMMAR.with_list("Drink", sorted(drinks - {drink}))


@cache
def _build_grammar_with_request(request: str) -> semlat.Grammar:
    return GRAMMAR.with_list("Request", [request])
