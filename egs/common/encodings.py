"""The encoder outputs of a transducer or Whisper, computed once and kept on disk."""

import io
from pathlib import Path

import numpy as np
import torch
from egs.common.emissions import SAMPLE_RATE

from semlat.arrays import Floats
from semlat.files import open_output
from semlat.frontends.sequence import Encoding
from semlat.frontends.transducer import TransducerModel
from semlat.frontends.whisper import WhisperModel

PARAKEET_TDT = "nvidia/parakeet-tdt-0.6b-v3"
WHISPER_BASE = "openai/whisper-base"


class EncodingCache:
    """A model for English on the CPU, whose encoder runs only if `work_directory` lacks an id."""

    def __init__(self, model_name: str, work_directory: Path) -> None:
        self.directory = work_directory / Path(model_name).name
        self.model: WhisperModel | TransducerModel = (
            WhisperModel(model_name, "cpu", "en")
            if "whisper" in model_name
            else TransducerModel(model_name, "cpu")
        )

    def get_encoding(self, utterance_id: str, samples: Floats) -> Encoding:
        model = self.model
        path = self.directory / f"{utterance_id}.npy"
        if not path.exists():
            if isinstance(model, WhisperModel):
                (states,) = model.run_encoder([samples])
            else:
                states = model.encode([samples])[0].states
            buffer = io.BytesIO()
            np.save(buffer, states.numpy())
            with open_output(path) as stream:
                stream.write(buffer.getvalue())
        states = torch.from_numpy(np.load(path))
        duration = len(samples) / SAMPLE_RATE
        if isinstance(model, WhisperModel):
            return model.build_encodings([states], [duration])[0]
        return Encoding(states, duration)
