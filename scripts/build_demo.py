"""Remake the demo's lattices: speak `talk.txt` with a Piper voice, and decode it with PocketSphinx.

    pip install piper-tts soxr huggingface_hub
    python scripts/build_demo.py

Synthesis is run without its random variation, so the audio is the same each time.
"""

import numpy as np
import soxr
from huggingface_hub import hf_hub_download
from piper_tts import PiperVoice, SynthesisConfig

from semlat.cli.demo import DEMO_FOLDER
from semlat.files import open_output
from semlat.frontends.sphinx import SAMPLE_RATE, SphinxRecogniser
from semlat.semantics.text import tokenize_text

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
SILENCE_SAMPLES = 3000
NOISE_LEVEL = 0.002


def main() -> None:
    voice = PiperVoice.load(
        *(hf_hub_download("rhasspy/piper-voices", VOICE + suffix) for suffix in ("", ".json"))
    )
    deterministic = SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0)
    recogniser = SphinxRecogniser()
    random = np.random.default_rng(0)
    references = ""
    for number, sentence in enumerate((DEMO_FOLDER / "talk.txt").read_text().splitlines(), 1):
        audio = np.concatenate(
            [part.audio_float_array for part in voice.synthesize(sentence, deterministic)]
        )
        audio = np.pad(soxr.resample(audio, voice.config.sample_rate, SAMPLE_RATE), SILENCE_SAMPLES)
        _, lattice = recogniser.decode(audio / 2 + random.normal(0, NOISE_LEVEL, len(audio)))
        with open_output(DEMO_FOLDER / f"talk-{number:02}.slf.gz") as stream:
            stream.write(lattice)
        references += f"talk-{number:02} {' '.join(tokenize_text(sentence))}\n"
    (DEMO_FOLDER / "text").write_text(references)
    ids = (line.split()[0] for line in references.splitlines())
    (DEMO_FOLDER / "utt2doc").write_text("".join(f"{id} talk\n" for id in ids))


if __name__ == "__main__":
    main()
