"""CTC emissions of recordings, computed once and kept on disk."""

import io
import json
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np

import semlat
from semlat.arrays import Floats
from semlat.files import open_output
from semlat.formats.audio import Recording
from semlat.frontends.transformer import TransformersModel

SAMPLE_RATE = 16_000
PARAKEET = "nvidia/parakeet-ctc-0.6b"
WAV2VEC2 = "facebook/wav2vec2-base-960h"


def read_audio(path: Path, padding: int = 0) -> Floats:
    """Read mono samples at `SAMPLE_RATE`, with `padding` zeros at each end."""
    return np.pad(np.concatenate(list(Recording("", str(path)).read_blocks(SAMPLE_RATE))), padding)


class EmissionCache:
    """A transformers CTC model that is loaded only if `work_directory` lacks an utterance."""

    def __init__(self, model_name: str, work_directory: Path) -> None:
        self.model_name = model_name
        self.directory = work_directory / Path(model_name).name
        metadata_path = self.directory / "model.json"
        if not metadata_path.exists():
            with open_output(metadata_path) as stream:
                stream.write(json.dumps([self.model.tokens, self.model.frame_shift]).encode())
        tokens, self.frame_shift = json.loads(metadata_path.read_text())
        self.speller = semlat.Speller(tokens)

    @cached_property
    def model(self) -> TransformersModel:
        return TransformersModel(self.model_name)

    def get_emissions(self, utterance_id: str, load_samples: Callable[[], Floats]) -> Floats:
        """Return the utterance's logits, by frame and token."""
        path = self.directory / f"{utterance_id}.npy"
        if not path.exists():
            buffer = io.BytesIO()
            np.save(buffer, self.model(load_samples()))
            with open_output(path) as stream:
                stream.write(buffer.getvalue())
        return np.asarray(np.load(path))
