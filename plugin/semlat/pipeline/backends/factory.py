"""Loading an acoustic model, and choosing its backend."""

import difflib
import os
from pathlib import Path

from semlat.defaults import DEFAULT_MODEL
from semlat.errors import SemlatError
from semlat.files import PathLike
from semlat.formats.names import HMM_SUFFIX
from semlat.frontends.hmm import HmmModel
from semlat.frontends.hmm_file import load_hmm
from semlat.frontends.sequence import SequenceModel
from semlat.grammar.grammar import Grammar
from semlat.pipeline.backends.base import Backend
from semlat.pipeline.backends.ctc import CtcBackend, CtcModel
from semlat.pipeline.backends.hmm import HmmBackend
from semlat.pipeline.backends.sequence_grammar import create_sequence_backend
from semlat.pipeline.backends.sphinx import SphinxBackend
from semlat.pipeline.rescorer import Rescorer
from semlat.tokens.lexicon import Speller

Model = PathLike | CtcModel | SequenceModel | HmmModel | Speller
LoadedModel = CtcModel | SequenceModel | HmmModel | Speller | None
"""None stands for PocketSphinx, whose passes depend on the grammar."""

_TOKEN_TABLE_SUFFIXES = (".txt", ".json", ".model")
_MIN_NAME_SIMILARITY = 0.8
_LANGUAGE_MESSAGE = "--language is for a Whisper model given by name"


def load_model(model: Model, device: str | None = None, language: str | None = None) -> LoadedModel:
    """Load a model by name or path. `device` is for a transformers model.

    Raises:
        SemlatError: If it cannot be loaded, or there is a `language` and it names no Whisper model.
    """
    loaded = _find_model(model)
    if isinstance(loaded, str):
        return _load_transformers_model(loaded, device, language)
    if language is not None:
        raise SemlatError(_LANGUAGE_MESSAGE)
    return loaded


def _find_model(model: Model) -> LoadedModel | str:
    """Return the model, or its name if transformers must load it."""
    if isinstance(model, Grammar):
        raise TypeError("the first argument is the acoustic model; pass this as grammar=")
    if not isinstance(model, str | os.PathLike):
        if not (isinstance(model, HmmModel | SequenceModel | Speller) or callable(model)):
            raise TypeError(f"model must be a name, a path or a model, got {type(model).__name__}")
        return model
    name = os.fspath(model)
    if name.lower() == DEFAULT_MODEL:
        return None
    if name.endswith(HMM_SUFFIX):
        return load_hmm(name)
    if name.endswith(_TOKEN_TABLE_SUFFIXES):
        return Speller.read(name)
    is_similar = difflib.get_close_matches(name, [DEFAULT_MODEL], 1, _MIN_NAME_SIMILARITY)
    if Path(name).is_file() or (is_similar and not Path(name).exists()):
        raise SemlatError(
            f"{name} is no model: name {DEFAULT_MODEL}, a {HMM_SUFFIX} from `semlat learn`, "
            "or a transformers model or its directory"
        )
    return name


def _load_transformers_model(name: str, device: str | None, language: str | None) -> LoadedModel:
    from semlat.frontends.pretrained import ModelKind, read_model_kind
    from semlat.frontends.transducer import TransducerModel
    from semlat.frontends.transformer import TransformersModel
    from semlat.frontends.whisper import WhisperModel

    kind = read_model_kind(name)
    if kind is ModelKind.WHISPER:
        return WhisperModel(name, device, language)
    if language is not None:
        raise SemlatError(f"{_LANGUAGE_MESSAGE}, and {name} is {kind}")
    if kind is ModelKind.TRANSDUCER:
        return TransducerModel(name, device)
    return TransformersModel(name, device)


def is_ctc_model(model: LoadedModel) -> bool:
    return not isinstance(model, HmmModel | SequenceModel | None)


def create_backend(
    model: LoadedModel,
    rescorer: Rescorer,
    use_lm: bool,
    frame_shift: float,
    previous: Backend | None = None,
) -> Backend:
    """`rescorer` has the grammar and the language model. `frame_shift` is for stored emissions."""
    if model is None:
        if not use_lm:
            raise SemlatError("PocketSphinx needs a language model")
        return SphinxBackend(rescorer)
    if rescorer.grammar and rescorer.grammar.options.errors:
        raise SemlatError("--errors is for lattices and text; every word can be found in frames")
    if isinstance(model, HmmModel):
        return HmmBackend(model, rescorer, use_lm)
    if isinstance(model, SequenceModel):
        return create_sequence_backend(model, rescorer)
    if isinstance(previous, CtcBackend):
        return previous.with_rescorer(rescorer)
    if isinstance(model, Speller):
        return CtcBackend(None, model, frame_shift, rescorer, use_lm)
    return CtcBackend(model, Speller(model.tokens), model.frame_shift, rescorer, use_lm)
