"""Loading a transformers speech model, and running it on batches."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from semlat.arrays import Floats
from semlat.errors import SemlatError

try:
    import torch
    import transformers
except ImportError:
    raise SemlatError(
        "this model needs torch and transformers: install semlat's `neural` extra"
    ) from None

__all__ = [
    "MIN_SECONDS",
    "ModelKind",
    "PretrainedModel",
    "read_model_kind",
    "run_inference",
    "torch",
]

MIN_SECONDS = 0.5
"""Convolutions refuse less than their receptive field, so shorter audio is padded."""

_MAX_CPU_BATCH_SECONDS = 40
_MAX_GPU_BATCH_SECONDS = 500
_CPU_MEMORY_MESSAGE = "DefaultCPUAllocator"
_LOAD_OPTIONS = {"trust_remote_code": False}


class ModelKind(StrEnum):
    CTC = "a CTC model"
    TRANSDUCER = "a Parakeet transducer (RNN-T or TDT)"
    WHISPER = "Whisper"


_KINDS_BY_SUFFIX = {
    "ForCTC": ModelKind.CTC,
    "ParakeetForRNNT": ModelKind.TRANSDUCER,
    "ParakeetForTDT": ModelKind.TRANSDUCER,
    "WhisperForConditionalGeneration": ModelKind.WHISPER,
}


def read_model_kind(name: str, kinds: Sequence[ModelKind] = tuple(ModelKind)) -> ModelKind:
    """Return the kind of a model, given its name or directory, without loading its weights.

    Raises:
        SemlatError: If the model cannot be found, or is of none of `kinds`.
    """
    with _report_load_errors(name):
        config = transformers.AutoConfig.from_pretrained(name, **_LOAD_OPTIONS)
    # The architecture decides, since transformers would give a bare encoder a random output layer.
    architectures = config.architectures or [config.model_type]
    for suffix, kind in _KINDS_BY_SUFFIX.items():
        if kind in kinds and architectures[0].endswith(suffix):
            return kind
    raise SemlatError(f"{name} is {', '.join(architectures)}; expected {', or '.join(kinds)}")


class PretrainedModel:
    """A model in float32. Its own code is never run.

    Args:
        name: A Hugging Face name or a directory.
        device: A torch device, such as "cpu" or "cuda:1". By default a GPU if there is one.

    Raises:
        SemlatError: If the model cannot be loaded, is of another kind, or does not fit its
            tokenizer, or if `device` is not available.
    """

    kind: ClassVar[ModelKind]

    def __init__(self, name: str, device: str | None = None) -> None:
        self.name = str(Path(name).resolve()) if Path(name).is_dir() else name
        self.device = _check_device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        self._arguments: tuple[Any, ...] = (self.name, self.device)
        read_model_kind(name, [self.kind])
        with _report_load_errors(name):
            config = transformers.AutoConfig.from_pretrained(name, **_LOAD_OPTIONS)
            self._features = transformers.AutoFeatureExtractor.from_pretrained(
                name, **_LOAD_OPTIONS
            )
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(name, **_LOAD_OPTIONS)
            is_ctc = self.kind is ModelKind.CTC
            loader = getattr(transformers, "AutoModelForCTC" if is_ctc else config.architectures[0])
            model = loader.from_pretrained(name, config=config, **_LOAD_OPTIONS)
        try:
            self._model = model.float().to(self.device).eval()
        except torch.cuda.OutOfMemoryError:
            raise SemlatError(f"{name} does not fit in the memory of {self.device}") from None
        self.sample_rate: int = self._features.sampling_rate

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        """Pickle the name, so that each process loads the weights itself."""
        return type(self), self._arguments

    def _list_tokens(self, blank: int | None, text_token_count: int = 0) -> list[str]:
        """Return the name of each output. The tokenizer must have `text_token_count` of them."""
        output_count = self._model.config.vocab_size
        if blank is None or not 0 <= blank < output_count:
            raise SemlatError(f"{self.name} has {output_count} outputs, but its blank is {blank}")
        names = self._tokenizer.convert_ids_to_tokens(list(range(output_count)))
        token_count = len(self._tokenizer)
        if text_token_count and not text_token_count <= token_count <= output_count:
            raise SemlatError(
                f"the tokenizer of {self.name} has {token_count} tokens, "
                f"and the model has {output_count} outputs"
            )
        tokens = [token or f"<unused{id}>" for id, token in enumerate(names)]
        tokens[blank] = "<blk>"
        return tokens

    def _map_batches(
        self, run: Callable[[Any], Sequence[Any]], batch: Sequence[Floats]
    ) -> list[Any]:
        """Apply `run` to the padded features of groups of similar length, and restore the order."""
        max_seconds = _MAX_CPU_BATCH_SECONDS if self.device == "cpu" else _MAX_GPU_BATCH_SECONDS
        min_length = round(MIN_SECONDS * self.sample_rate)
        batch = [np.pad(x.astype(np.float32), (0, max(min_length - len(x), 0))) for x in batch]
        pending = sorted(range(len(batch)), key=lambda index: -len(batch[index]))
        outputs: dict[int, Any] = {}
        while pending:
            count = max(max_seconds * self.sample_rate // len(batch[pending[0]]), 1)
            group, pending = pending[:count], pending[count:]
            inputs = self._extract_features([batch[index] for index in group])
            outputs.update(zip(group, run(inputs.to(self.device)), strict=True))
        return [outputs[index] for index in range(len(batch))]

    def _extract_features(self, batch: list[Floats]) -> Any:
        options = {"sampling_rate": self.sample_rate, "return_tensors": "pt"}
        if len(batch) > 1 and self.kind is not ModelKind.WHISPER:  # Whisper pads to 30 s
            options["padding"] = "longest"
        return self._features(batch, **options)


@contextmanager
def run_inference() -> Iterator[None]:
    """Disable gradients, and raise MemoryError for each device's own error."""
    try:
        with torch.inference_mode():
            yield
    except RuntimeError as error:
        if isinstance(error, torch.cuda.OutOfMemoryError) or _CPU_MEMORY_MESSAGE in str(error):
            raise MemoryError(_get_first_line(error)) from None
        raise


def _check_device(device: str) -> str:
    try:
        torch.zeros(1, device=device).cpu()
    except (AssertionError, ImportError, RuntimeError) as error:
        cause = _get_first_line(error).partition(". ")[0]
        raise SemlatError(f"cannot use the device {device!r}: {cause}") from None
    return device


@contextmanager
def _report_load_errors(name: str) -> Iterator[None]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    except (OSError, ValueError, ImportError) as error:
        raise SemlatError(f"cannot load the model {name}: {_get_first_line(error)}") from None


def _get_first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
