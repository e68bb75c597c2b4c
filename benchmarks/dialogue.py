"""The CPU time of a dialogue's steps beyond the acoustic model, and the memory of a long stream.

    python -m benchmarks.dialogue --data DATA --work exp

The turns are the development callers' replies in Harper Valley Bank. The model's emissions are
cached, and replayed for bursts of noise that last as long. Linux only.
"""

import argparse
import itertools
import random
import resource
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from egs.bank.corpus import read_replies
from egs.common.emissions import PARAKEET, SAMPLE_RATE, EmissionCache

import semlat
from semlat.arrays import Floats

GRAMMAR = """
public <turn> = <amount> | <time> | <day> | <phone> | <payee> | <answer> | <cancel>;
<amount> = <builtin:currency> {amount};
<time> = <builtin:time> {time};
<day> = <builtin:date> {day};
<phone> = <builtin:phone> {phone};
<payee> = [pay | my name is] <name> {name};
<answer> = <builtin:boolean> {answer};
<cancel> = (cancel | stop) {cancel=true};
"""
CATEGORY_TARGETS = ("amount", "time", "day", "phone", "payee", "answer", "turn[time=?x]")
VALUE_TARGETS = ("time[time='15:30']", "answer[answer=true]")
NAME_COUNT = 5000
CHUNK_SAMPLES = SAMPLE_RATE // 10
PAUSE_SECONDS = 1.5


class ReplayModel:
    sample_rate = SAMPLE_RATE

    def __init__(self, cache: EmissionCache) -> None:
        self.tokens = cache.speller.tokens
        self.frame_shift = cache.frame_shift
        self.emissions: Floats = np.zeros((0, len(self.tokens)), np.float32)

    def __call__(self, samples: Floats) -> Floats:
        return self.emissions[: round(len(samples) / SAMPLE_RATE / self.frame_shift)]


def measure_milliseconds(action: Callable[[], object]) -> float:
    start = time.process_time()
    action()
    return 1000 * (time.process_time() - start)


def print_times(label: str, times: Sequence[float]) -> None:
    median, high, maximum = np.percentile(times, (50, 95, 100))
    print(f"| {label} | {len(times)} | {median:.1f} | {high:.1f} | {maximum:.1f} |", flush=True)


def generate_lists() -> Iterator[list[str]]:
    """Each list has new names, of two words from the bundled trigram."""
    words = [x.title() for x in semlat.load_lm().vocabulary if x.isalpha() and len(x) > 3]
    generator = random.Random(0)
    while True:
        yield [" ".join(generator.sample(words, 2)) for _ in range(NAME_COUNT)]


def feed_turn(stream: semlat.AudioStream, model: ReplayModel, emissions: Floats) -> list[float]:
    """Return the milliseconds of each call that gave a result."""
    model.emissions = emissions
    length = round(len(emissions) * model.frame_shift * SAMPLE_RATE)
    noise = np.random.default_rng(0).normal(0, 0.2, length).astype(np.float32)
    samples = np.pad(noise, (0, round(PAUSE_SECONDS * SAMPLE_RATE)))
    times = []
    for begin in range(0, len(samples), CHUNK_SAMPLES):
        start = time.process_time()
        if stream.feed(samples[begin : begin + CHUNK_SAMPLES]):
            times.append(1000 * (time.process_time() - start))
    return times


def get_resident_megabytes() -> float:
    page_count = int(Path("/proc/self/statm").read_text().split()[1])
    return page_count * resource.getpagesize() / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, default=Path("exp"))
    parser.add_argument("--model", default=PARAKEET, help="a CTC model")
    parser.add_argument("--replies", type=int, default=132)
    parser.add_argument("--minutes", type=int, default=60, help="of the long stream")
    args = parser.parse_args()
    cache = EmissionCache(args.model, args.work)
    replies = read_replies(args.data, "dev")
    replies = random.Random(0).sample(replies, min(args.replies, len(replies)))
    turns = [(x.slot or "payee", cache.get_emissions(x.id, x.load_samples)) for x in replies]
    lists = generate_lists()
    model = ReplayModel(cache)

    def open_stream() -> semlat.AudioStream:
        grammar = semlat.Grammar.from_string(GRAMMAR, lists={"name": next(lists)})
        return semlat.Decoder(model, grammar).stream(always="cancel")

    print("| Step | Count | Median, ms | 95th percentile | Maximum |\n|---|---|---|---|---|")
    stream = open_stream()
    for label, targets in (("a category", CATEGORY_TARGETS), ("a value", VALUE_TARGETS)):
        setters = (partial(setattr, stream, "target", target) for target in targets)
        print_times(f"A new target: {label}", list(map(measure_milliseconds, setters)))
    stream.target = "payee"
    setters = (partial(stream.set_list, "name", x) for x in itertools.islice(lists, 20))
    print_times(f"A list of {NAME_COUNT:,} new names", list(map(measure_milliseconds, setters)))
    times_by_kind: dict[bool, list[float]] = {True: [], False: []}
    for stream.target, emissions in turns:
        times_by_kind[stream.target != "payee"] += feed_turn(stream, model, emissions)
    print_times("A result: a reply with the value that was asked for", times_by_kind[True])
    print_times("A result: other speech, with the list as target", times_by_kind[False])

    print("\nResident memory, with a new list every ten turns:")
    stream = open_stream()
    long_dialogue = enumerate(itertools.cycle(turns))
    for minute in range(10, args.minutes + 1, 10):
        while stream.seconds < 60 * minute:
            index, (stream.target, emissions) = next(long_dialogue)
            if index % 10 == 0:
                stream.set_list("name", next(lists))
            feed_turn(stream, model, emissions)
        print(f"{minute} minutes: {get_resident_megabytes():.0f} MB", flush=True)


if __name__ == "__main__":
    main()
