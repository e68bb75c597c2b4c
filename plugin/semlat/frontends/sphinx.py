"""Making lattices from audio with PocketSphinx's English model."""

import io
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pocketsphinx

from semlat.arrays import Floats
from semlat.errors import InputError
from semlat.formats.arpa import write_arpa
from semlat.formats.lazy_lattice import parse_entry
from semlat.formats.ngrams import Ngrams
from semlat.formats.slf import read_slf
from semlat.lattice import Lattice
from semlat.lattice.build import NoPathError, build_empty_lattice

SAMPLE_RATE = 16_000
_MAX_UNSCALED_PEAK = 2.0
_DIGITAL_SILENCE = 1e-4
_DITHER = 0.003
"""As fractions of the peak amplitude."""
_DITHER_RADIUS_FRAMES = 10

Lexicon = Mapping[str, Iterable[Sequence[str]]]


def encode_pcm(samples: Floats) -> bytes:
    """Return 16-bit PCM. Samples far beyond full scale, as in some float files, are rescaled."""
    peak = float(np.abs(samples).max(initial=0))
    scale = 32768 / (peak if peak > _MAX_UNSCALED_PEAK else 1)
    return bytes(np.clip(np.rint(samples * scale), -32768, 32767).astype("<i2"))


def list_lexicon_entries(lexicon: Lexicon) -> list[tuple[str, str]]:
    return [
        (f"{word}({index + 1})" if index else word, " ".join(phones))
        for word, pronunciations in lexicon.items()
        for index, phones in enumerate(pronunciations)
    ]


def run_decoder(decoder: Any, samples: Floats) -> str:
    """Return the decoder's hypothesis for one utterance, with `samples` in [-1, 1] at 16 kHz."""
    if not samples.any():  # the decoder would output words for digital silence
        return ""
    decoder.start_utt()
    decoder.process_raw(encode_pcm(_add_dither(samples)), full_utt=True)
    decoder.end_utt()
    return str(hypothesis.hypstr) if (hypothesis := decoder.hyp()) else ""


def _add_dither(samples: Floats) -> Floats:
    """Add noise to speech that contains digital silence, which the model otherwise rejects.

    Long silences are unchanged, since noise there would lower the cepstral mean.
    """
    step = SAMPLE_RATE // 100
    peaks = np.maximum.reduceat(np.abs(samples), np.arange(0, len(samples), step))
    has_sound = peaks >= _DIGITAL_SILENCE * peaks.max()
    if np.trim_zeros(has_sound).all():
        return samples
    is_near = (
        np.convolve(has_sound, np.ones(2 * _DITHER_RADIUS_FRAMES + 1))[_DITHER_RADIUS_FRAMES:] > 0
    )
    noise = np.random.default_rng(0).normal(0, _DITHER * peaks.max(), len(samples))
    return np.asarray(samples + noise * np.repeat(is_near, step)[: len(samples)])


class SphinxRecogniser:
    """PocketSphinx with its bundled trigram and dictionary, to which `lexicon` adds words.

    If `ngrams` is given, it and `lexicon` replace both.
    """

    def __init__(self, lexicon: Lexicon | None = None, ngrams: Ngrams | None = None) -> None:
        entries = list_lexicon_entries(lexicon or {})
        with tempfile.TemporaryDirectory() as directory:
            files = (
                {"lm": f"{directory}/lm.arpa", "dict": f"{directory}/words.dict"} if ngrams else {}
            )
            if ngrams:
                Path(files["dict"]).write_text(
                    "".join(f"{word} {phones}\n" for word, phones in entries), "utf-8"
                )
                with Path(files["lm"]).open("wb") as stream:
                    write_arpa(ngrams, stream)
            self._decoder = pocketsphinx.Decoder(samprate=SAMPLE_RATE, loglevel="FATAL", **files)
        new_entries = [entry for entry in entries if not self._decoder.lookup_word(entry[0])]
        for index, (word, phones) in enumerate(new_entries, 1):
            self._decoder.add_word(word, phones, update=index == len(new_entries))

    def __call__(self, samples: Floats, id: str) -> Lattice:
        """Return a lattice with acoustic scores only; it has no words if there is no speech."""
        self._decoder.reinit_feat()  # discard the previous utterance's noise estimate
        try:
            (lazy_lattice,) = read_slf(io.StringIO(self.decode(samples)[1].decode()), id)
        except NoPathError:
            return build_empty_lattice(id)
        lattice = parse_entry(lazy_lattice)
        if isinstance(lattice, InputError):
            raise lattice
        # The file has no time for the end of a word that the audio cuts off.
        return replace(
            lattice, times=np.append(np.asarray(lattice.times)[:-1], len(samples) / SAMPLE_RATE)
        )

    def decode(self, samples: Floats) -> tuple[str, bytes]:
        """Return the decoder's transcript and SLF text. Raises NoPathError if there is no
        speech.
        """
        text = run_decoder(self._decoder, samples)
        if not text or (lattice := self._decoder.get_lattice()) is None:
            raise NoPathError("PocketSphinx found no speech")
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "lattice.slf")
            lattice.write_htk(str(path))
            return text, path.read_bytes()
