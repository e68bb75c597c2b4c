"""The search's share of a model's time, and the memory that long recordings take."""

import argparse
import itertools
import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from egs.coffee.corpus import GRAMMAR, Order, read_orders
from egs.common.emissions import PARAKEET, SAMPLE_RATE, WAV2VEC2, EmissionCache

import semlat
from semlat.arrays import Floats
from semlat.frontends.transformer import TransformersModel

TIMED_ORDERS = 3
MINUTES = (6, 60)


class ReplayModel:
    """Returns cached emissions in a cycle, so that an hour of audio is decoded in seconds."""

    sample_rate = SAMPLE_RATE

    def __init__(self, model: EmissionCache, orders: list[Order]) -> None:
        self.tokens, self.frame_shift = model.speller.tokens, model.frame_shift
        self._frames = itertools.cycle(
            np.concatenate([model.get_emissions(order.id, order.load_samples) for order in orders])
        )

    def __call__(self, samples: Floats) -> Floats:
        count = round(len(samples) / SAMPLE_RATE / self.frame_shift)
        return np.array(list(itertools.islice(self._frames, count))).reshape(-1, len(self.tokens))


def measure_mean_seconds(run: Callable[[Floats], Any], inputs: list[Floats]) -> float:
    run(inputs[0])
    begin = time.process_time()
    for array in inputs:
        run(array)
    return (time.process_time() - begin) / len(inputs)


def report_memory(model: EmissionCache, orders: list[Order]) -> None:
    audio = np.concatenate([order.load_samples() for order in orders])
    for grammar, minutes in itertools.product((GRAMMAR, None), MINUTES):
        with tempfile.NamedTemporaryFile(suffix=".wav") as file:
            with soundfile.SoundFile(file.name, "w", SAMPLE_RATE, 1) as sound_file:
                while sound_file.frames < 60 * minutes * SAMPLE_RATE:
                    sound_file.write(audio)
            segment_count = sum(
                1 for _ in semlat.Decoder(ReplayModel(model, orders), grammar).decode(file.name)
            )
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        print(
            f"{minutes} minutes, grammar={bool(grammar)}: {segment_count} segments, peak {peak} MB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="has the directory coffee")
    parser.add_argument("--work", type=Path, default=Path("exp"))
    args = parser.parse_args()
    orders = read_orders(args.data, "test")[::20]
    report_memory(EmissionCache(WAV2VEC2, args.work), orders)
    for name in (PARAKEET, WAV2VEC2):
        model = EmissionCache(name, args.work)
        emissions, audio = (
            [model.get_emissions(x.id, x.load_samples) for x in orders],
            [x.load_samples() for x in orders],
        )
        model_seconds = measure_mean_seconds(TransformersModel(name), audio[:TIMED_ORDERS])
        model_seconds *= float(
            np.mean([*map(len, audio)]) / np.mean([*map(len, audio[:TIMED_ORDERS])])
        )
        transcriber = semlat.Transcriber(model.speller, semlat.load_lm())
        for job, search in (
            (
                "commands",
                semlat.CtcRecogniser(GRAMMAR, model.speller, frame_shift=model.frame_shift),
            ),
            ("open", transcriber),
        ):
            search_seconds = measure_mean_seconds(search, emissions)
            percent = 100 * search_seconds / model_seconds
            timing = f"{1e3 * search_seconds:.1f} ms, {percent:.2f}% of {model_seconds:.2f} s"
            print(f"{name}, {job}: {timing}")


if __name__ == "__main__":
    main()
