"""An HmmModel as one `.npz` file of plain arrays."""

import json
from collections.abc import Mapping
from dataclasses import fields

import numpy as np

from semlat.arrays import Array, pack_words, unpack_words
from semlat.errors import InputError, check_version
from semlat.files import PathLike, open_input, open_output
from semlat.formats.npy import read_npz, write_npz
from semlat.frontends.features import FeatureSettings
from semlat.frontends.hmm import PAUSE_UNITS, HmmModel
from semlat.grammar.regular import FINISHED, RegularLayer

FORMAT_VERSION = 1
MAX_FILE_BYTES = 1 << 28

_MAX_MAGNITUDE = 1e6
_FLOAT_ARRAYS = ("pause", "centre", "projection", "vectors")
_LAYERS = ("lexicon", "hmms")
_COLUMNS = [field.name for field in fields(RegularLayer)]


def save_hmm(model: HmmModel, path: PathLike) -> None:
    """Write a model for `load_hmm`, a Decoder or `--model`. Its name should end in `.npz`."""
    arrays = {
        "version": np.array(FORMAT_VERSION),
        "scale": np.array(model.scale),
        "features": pack_words([json.dumps(vars(model.features))]),
        "words": pack_words(model.words),
        "units": pack_words(model.units),
        **{name: getattr(model, name) for name in _FLOAT_ARRAYS},
        **{
            f"{layer}.{column}": getattr(getattr(model, layer), column)
            for layer in _LAYERS
            for column in _COLUMNS
        },
    }
    with open_output(path) as stream:
        write_npz(stream, arrays)


def load_hmm(path: PathLike) -> HmmModel:
    """Read a model that `save_hmm` or `semlat learn` wrote.

    Raises:
        InputError: If the file is damaged, or has a later version or unsupported feature settings.
    """
    with open_input(path) as stream:
        arrays = read_npz(stream, MAX_FILE_BYTES)
        try:
            return _build_model(arrays)
        except (LookupError, RecursionError, TypeError, ValueError):
            raise InputError("damaged, or not a model from `semlat learn`") from None


def _build_model(arrays: Mapping[str, Array]) -> HmmModel:
    check_version(arrays["version"].tolist(), FORMAT_VERSION, "this model")
    layers = {
        name: RegularLayer(*(arrays[f"{name}.{column}"] for column in _COLUMNS)) for name in _LAYERS
    }
    model = HmmModel(
        _parse_settings(dict(json.loads(arrays["features"].tobytes()))),
        unpack_words(arrays["words"]),
        unpack_words(arrays["units"]),
        layers["lexicon"],
        layers["hmms"],
        **{name: arrays[name].astype(float) for name in _FLOAT_ARRAYS},
        scale=float(arrays["scale"].item()),
    )
    _validate_model(model)
    return model


def _parse_settings(stored: Mapping[str, float]) -> FeatureSettings:
    try:
        if missing := sorted(vars(FeatureSettings()).keys() - stored.keys()):
            raise InputError(f"it has no {missing[0]}")
        return FeatureSettings().with_settings(stored)
    except InputError as error:
        cause = "the model was trained with other feature settings than semlat can compute"
        raise InputError(f"{cause}: {error.cause}") from None


def _validate_model(model: HmmModel) -> None:
    """Check shapes, ranges and indices, since the kernels have no bounds checks."""
    settings = model.features
    vector_count, elements = model.vectors.shape
    if (len(model.centre), elements) != (settings.width, settings.elements):
        raise InputError(
            f"the model was trained with other feature settings than it states: its cepstra and "
            f"context give {settings.width} numbers for {settings.elements} elements, not "
            f"{len(model.centre)} for {elements}"
        )
    is_valid = (
        model.projection.shape == (*model.centre.shape, elements)
        and model.pause.shape == (len(PAUSE_UNITS) + 1,)
        and all((np.abs(getattr(model, name)) < _MAX_MAGNITUDE).all() for name in _FLOAT_ARRAYS)
        and (model.pause <= 0).all()
        and 0 < model.scale <= 1
        and vector_count > len(PAUSE_UNITS)
        and _is_valid_layer(model.lexicon, len(model.words), len(model.units))
        and _is_valid_layer(model.hmms, len(model.units), vector_count)
    )
    if not is_valid:
        raise ValueError


def _is_valid_layer(layer: RegularLayer, start_count: int, terminal_count: int) -> bool:
    symbol_count = len(layer.owner)
    has_successor = layer.following != FINISHED
    indices = (
        (layer.owner, 0, start_count),
        (layer.lhs, 0, symbol_count),
        (layer.terminal, 0, terminal_count),
        (layer.following[has_successor], start_count, symbol_count),
    )
    return bool(
        layer.lhs.shape == layer.terminal.shape == layer.following.shape == layer.weight.shape
        and layer.lhs.ndim == 1
        and all(x.dtype.kind == "i" and ((low <= x) & (x < end)).all() for x, low, end in indices)
        and np.array_equal(layer.owner[:start_count], np.arange(start_count))
        and (layer.owner[layer.following] == layer.owner[layer.lhs])[has_successor].all()
        and ((layer.weight > -_MAX_MAGNITUDE) & (layer.weight <= 0)).all()
        and np.isfinite(layer.compute_min_lengths()[:start_count]).all()
    )
