"""Speak the minimal pairs of `commands.txt` with three Piper voices.

This script needs only `piper-tts`, `huggingface_hub` and `soundfile`, so it can run in an
environment of its own. Synthesis has no random variation, so the audio is reproducible.
"""

import argparse
from pathlib import Path

import numpy as np
import soundfile
from huggingface_hub import hf_hub_download
from piper_tts import PiperVoice, SynthesisConfig

VOICE_PATHS = {
    "ljspeech": "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    "john": "en/en_US/john/medium/en_US-john-medium.onnx",
    "cori": "en/en_GB/cori/high/en_GB-cori-high.onnx",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("exp"))
    output_directory = parser.parse_args().work / "synthetic"
    output_directory.mkdir(parents=True, exist_ok=True)
    commands = Path(__file__).with_name("commands.txt").read_text().splitlines()
    config = SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0)
    for name, path in VOICE_PATHS.items():
        files = [hf_hub_download("rhasspy/piper-voices", path + suffix) for suffix in ("", ".json")]
        voice = PiperVoice.load(*files)
        for index, command in enumerate(commands):
            chunks = [chunk.audio_float_array for chunk in voice.synthesize(f"{command}.", config)]
            audio_path = output_directory / f"{name}-{index:02}.flac"
            soundfile.write(audio_path, np.concatenate(chunks) / 2, voice.config.sample_rate)


if __name__ == "__main__":
    main()
