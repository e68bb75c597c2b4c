"""Phone recognition with PocketSphinx's English model and its phone trigram."""

from collections.abc import Callable, Container, Iterator
from pathlib import Path

import numpy as np
import pocketsphinx

from semlat.arrays import Floats
from semlat.defaults import DEFAULT_ENCODING
from semlat.errors import InputError
from semlat.formats.recordings import find_recordings
from semlat.frontends.sphinx import SAMPLE_RATE, run_decoder

_LM_WEIGHT = 2.0
_BEAM = 1e-20
_SILENCE = "SIL"


class SphinxPhoneRecogniser:
    def __init__(self) -> None:
        self._decoder = pocketsphinx.Decoder(
            allphone=pocketsphinx.get_model_path("en-us/en-us-phone.lm.bin"),
            lm=None,
            dict=None,
            lw=_LM_WEIGHT,
            beam=_BEAM,
            pbeam=_BEAM,
            samprate=SAMPLE_RATE,
            loglevel="FATAL",
        )

    def decode(self, samples: Floats) -> list[str]:
        """The phonemes of one utterance in [-1, 1] at 16 kHz, without pauses and noises."""
        symbols = run_decoder(self._decoder, samples).split()
        return [phone for phone in symbols if phone.isalpha() and phone != _SILENCE]


def decode_directory(
    directory: Path, utterance_ids: Container[str], on_error: Callable[[InputError], None]
) -> Iterator[tuple[str, list[str]]]:
    """Yield the id and phones of each recording under `directory` that is in `utterance_ids`."""
    recogniser = SphinxPhoneRecogniser()
    for entry in find_recordings(directory, DEFAULT_ENCODING):
        if isinstance(entry, InputError):
            on_error(entry)
        elif entry.id in utterance_ids:
            try:
                yield (
                    entry.id,
                    recogniser.decode(np.concatenate(list(entry.read_blocks(SAMPLE_RATE)))),
                )
            except InputError as error:
                on_error(error.add_location(entry.path))
