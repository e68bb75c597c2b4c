import array

import numpy as np
import pytest
import soundfile

from ctc_frames import LETTERS, build_silence_frames
from semlat import Decoder, InputError
from semlat.formats.audio import convert_samples

RATE = 16_000
TONE = 0.5 * np.sin(2 * np.pi * 440 * np.arange(RATE) / RATE)
PCM = np.rint(TONE * 32768).astype(np.int16)


class CapturingModel:
    """A CTC model that emits only blanks, and stores its input."""

    tokens, sample_rate, frame_shift = LETTERS, RATE, 0.02

    def __call__(self, samples):
        self.samples = samples
        return build_silence_frames(len(samples) / RATE)


ENCODINGS = {
    "float64": TONE,
    "float16": TONE.astype(np.float16),
    "float list": TONE.tolist(),
    "int8": np.rint(TONE * 128).astype(np.int8),
    "uint8": np.rint(TONE * 128 + 128).astype(np.uint8),
    "int16": PCM,
    "big-endian int16": PCM.astype(">i2"),
    "uint16": (PCM.astype(int) + 32768).astype(np.uint16),
    "int32": PCM.astype(np.int32) << 16,
    "16 bits in int32": PCM.astype(np.int32),
    "16 bits in int64": PCM.astype(np.int64),
    "16 bits in float32": PCM.astype(np.float32),
    "int list": PCM.tolist(),
    "stereo int list": np.c_[PCM, PCM].tolist(),
    "array.array": array.array("h", PCM.tolist()),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_decode_samples_scales_every_encoding_equally(encoding):
    model = CapturingModel()
    Decoder(model, use_lm=False).decode_samples(ENCODINGS[encoding], RATE)
    assert np.abs(model.samples - TONE).max() < 1 / 200


def test_convert_samples_normalizes_floats_above_full_scale():
    assert convert_samples(TONE * 1234.5)[:, 0] == pytest.approx(2 * TONE, abs=1e-6)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (PCM.tobytes(), "got bytes"),
        (bytearray(PCM.tobytes()), "got bytes"),
        (TONE > 0, "got bool"),
        (TONE + 0j, "got complex128"),
        ([0, 1 << 20], "must fit in 16 bits"),
        (ENCODINGS["uint8"].tolist(), "ambiguous"),
        (np.zeros((2, RATE)), "frames by channels"),
        (np.zeros((RATE, 0)), "frames by channels"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_convert_samples_refuses_ambiguous_input(samples, message):
    with pytest.raises(InputError, match=message):
        convert_samples(samples)


@pytest.mark.parametrize("model", ["pocketsphinx", CapturingModel()], ids=["sphinx", "ctc"])
@pytest.mark.parametrize("rules", [None, "public <s> = yes | no;"])
def test_decode_returns_one_result_for_long_silence(tmp_path, grammar, model, rules):
    noise = np.random.default_rng(0).normal(0, 2e-4, 31 * RATE)
    soundfile.write(tmp_path / "noise.wav", noise, RATE)
    soundfile.write(tmp_path / "zeros.wav", np.zeros(31 * RATE), RATE)
    decoder = Decoder(model, rules and grammar(rules, "g.gram"))
    results = list(decoder.decode(tmp_path))
    assert [(result.id, result.text) for result in results] == [("noise", ""), ("zeros", "")]
    assert not any(result.understanding.in_grammar for result in results)


def test_decode_samples_returns_one_result_for_long_sound_without_words():
    (result,) = Decoder(CapturingModel(), use_lm=False).decode_samples(np.tile(TONE, 31), RATE, "a")
    assert (result.id, result.text) == ("a", "")
