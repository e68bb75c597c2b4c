"""Frame scores from any CTC model that transformers can load."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from semlat.arrays import Floats
from semlat.errors import SemlatError
from semlat.frontends.pretrained import MIN_SECONDS, ModelKind, PretrainedModel, run_inference

_PROBE_SECONDS = 4.8
"""A whole number of frames at each usual frame shift, from 10 to 320 ms."""
_BATCH_SIZE = 32


class TransformersModel(PretrainedModel):
    """A CTC model, with the arguments of `PretrainedModel`.

    Attributes:
        batch_size: 1 unless the architecture masks padding, which would otherwise change scores.
    """

    kind = ModelKind.CTC

    def __init__(self, name: str, device: str | None = None) -> None:
        super().__init__(name, device)
        config = self._model.config
        blank = getattr(config, "blank_token_id", None)
        self.tokens = self._list_tokens(config.pad_token_id if blank is None else blank)
        if (separator := getattr(self._tokenizer, "word_delimiter_token", None)) in self.tokens:
            self.tokens[self.tokens.index(separator)] = "|"
        self._count_frames = None
        if config.model_type == "parakeet_ctc":
            self._count_frames = self._model._get_subsampling_output_length
        elif (
            config.model_type == "wav2vec2"
            and config.feat_extract_norm == "layer"
            and not config.add_adapter
            and self._features.return_attention_mask
        ):
            self._count_frames = self._model._get_feat_extract_output_lengths
        self.batch_size = _BATCH_SIZE if self._count_frames else 1
        self.frame_shift = self._measure_frame_shift()

    def __call__(self, samples: Floats) -> Floats:
        """Logits by frame and token, for one utterance at `sample_rate`."""
        return self.compute_logits([samples])[0]

    def compute_logits(self, batch: Sequence[Floats]) -> list[Floats]:
        """Return each utterance's logits. Raises MemoryError if the device has too little."""
        groups = [batch] if self._count_frames else [[samples] for samples in batch]
        with run_inference():
            return [x for group in groups for x in self._map_batches(self._run_model, group)]

    def _run_model(self, inputs: Any) -> list[Floats]:
        logits = self._model(**inputs).logits.contiguous().cpu().numpy()
        if self._count_frames is None:
            return list(logits)
        frame_counts = self._count_frames(inputs["attention_mask"].sum(-1)).tolist()
        return [x[:count] for x, count in zip(logits, frame_counts, strict=True)]

    def _measure_frame_shift(self) -> float:
        """Count the frames that more audio adds, since a config's own ratio omits some layers."""
        short = np.zeros(round(MIN_SECONDS * self.sample_rate))
        long = np.zeros(len(short) + round(_PROBE_SECONDS * self.sample_rate))
        added_frame_count = len(self(long)) - len(self(short))
        if added_frame_count <= 0:
            raise SemlatError(f"{self.name} gives the same number of frames for any duration")
        return _PROBE_SECONDS / added_frame_count
