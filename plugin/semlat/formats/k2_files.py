"""Lattices as `torch.save(fsa.as_dict())` writes them, with or without semlat's extra entries."""

from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any

import numpy as np

from semlat.arrays import Array, Ints
from semlat.defaults import DEFAULT_K2_FRAME_SHIFT
from semlat.errors import InputError, check_version
from semlat.formats.fst import (
    MissingTableError,
    convert_from_kaldi,
    convert_to_kaldi,
    count_arc_frames,
)
from semlat.formats.k2_arrays import (
    DECODER_LM_SCORES,
    FINAL_LABEL,
    FRAMES,
    NO_OUTPUT_LABELS,
    SCORE_ATTRIBUTES,
    K2Batch,
    build_arc_rows,
    flatten_fsa_vec,
    is_row_splits,
    split_score_parts,
    unflatten_fsa_vec,
)
from semlat.formats.symbol_tables import SymbolTable
from semlat.formats.torch_files import Pickled, format_torch_file, read_torch_file
from semlat.lattice import ACOUSTIC, SCORE, Lattice
from semlat.lattice.build import build_empty_lattice
from semlat.lattice.token_notation import Notation

FORMAT_VERSION = 1
METADATA_KEY = "semlat"
"""The entry for ids, words and the frame shift. `Fsa.from_dict` loads it as an attribute."""

_MAX_FRAME_SHIFT = 10.0
_MAX_STRING_BYTES = 4096


def build_metadata_entry(
    ids: Sequence[str], outputs: Ints, table: SymbolTable, frame_shift: float
) -> dict[str, Any]:
    """Return the `METADATA_KEY` entry: utterance ids, the words of `outputs`, and `frame_shift`."""
    used_ids = np.unique(outputs[outputs > 0]).tolist()
    words = dict(zip(used_ids, table.get_words(used_ids), strict=True))
    content = {"ids": list(ids), "words": words, "has_pieces": table.has_pieces}
    if table.has_pieces:  # the stored tokens may be too few to detect the notation
        content["notation"] = table.notation.value
    return {METADATA_KEY: {"version": FORMAT_VERSION, "frame_shift": float(frame_shift), **content}}


def read_k2(
    stream: IO[bytes], stem: str, table: SymbolTable | None, frame_shift: float | None
) -> Iterator[Lattice | InputError]:
    """Yield each automaton's lattice or error. One with no path is empty, as in icefall.

    `table` and `frame_shift` override the stored ones. Ids default to `stem` and the index.

    Raises:
        InputError: If the file is damaged, or neither it nor `table` gives the words.
    """
    stored = read_torch_file(stream)
    if isinstance(stored, dict) and isinstance(metadata := stored.get(METADATA_KEY), dict):
        check_version(metadata.get("version"), FORMAT_VERSION, "this file")
    if not isinstance(stored, dict) or "arcs" not in stored:
        raise InputError("this torch file holds no lattice; save `lattice.as_dict()`")
    batch = _build_batch(stored)
    default_ids = (
        [f"{stem}-{index}" for index in range(len(batch))] if stored["arcs"].ndim == 1 else [stem]
    )
    ids, stored_table, stored_shift = _read_metadata(stored, default_ids)
    if (table := table or stored_table) is None:
        raise MissingTableError("the lattice has ids; pass words.txt or tokens.txt with --words")
    for index, id in enumerate(ids):
        try:
            lattice = batch.extract_lattice(index, id, table, frame_shift or stored_shift)
        except InputError as error:
            yield error
        else:
            yield lattice or build_empty_lattice(id)


def _build_batch(stored: Mapping[str, Any]) -> K2Batch:
    arcs, first_arc = unflatten_fsa_vec(_validate_array(stored["arcs"], "arcs", np.int32))
    if (outputs := stored.get("aux_labels")) is None:
        raise InputError(NO_OUTPUT_LABELS)
    first_output = None
    count = len(arcs)
    if (
        isinstance(outputs, Pickled)
        and isinstance(outputs.state, tuple)
        and len(outputs.state) == 3
    ):
        first_output = _validate_array(outputs.state[0], "aux_labels", np.int32, len(arcs) + 1)
        outputs = outputs.state[2]
        count = int(first_output[-1])
        if not is_row_splits(first_output, count):
            raise InputError("the rows of aux_labels are out of order")
    parts = split_score_parts(
        {
            name: _validate_array(stored[name], name, np.float32, len(arcs))
            for name in (*SCORE_ATTRIBUTES.values(), DECODER_LM_SCORES)
            if name in stored
        }
    )
    outputs = _validate_array(outputs, "aux_labels", np.int32, count)
    if outputs.min(initial=0) < FINAL_LABEL:
        raise InputError(f"`aux_labels` must be at least {FINAL_LABEL}, got {outputs.min()}")
    frames = (
        _validate_array(stored[FRAMES], FRAMES, np.int32, len(arcs)) if FRAMES in stored else None
    )
    if frames is not None and frames.min(initial=0) < 0:
        raise InputError(f"`{FRAMES}` has a negative length")
    return K2Batch(arcs, first_arc, outputs, first_output, parts, frames)


def _validate_array(value: Any, name: str, dtype: type, length: int | None = None) -> Array:
    has_dtype = isinstance(value, np.ndarray) and value.dtype.kind == np.dtype(dtype).kind
    if not has_dtype or (length is not None and value.shape != (length,)):
        raise InputError(f"`{name}` has the wrong type or size")
    return np.asarray(value, dtype)


def _read_metadata(
    stored: Mapping[str, Any], default_ids: list[str]
) -> tuple[list[str], SymbolTable | None, float]:
    try:
        if METADATA_KEY not in stored:
            symbols = stored.get("aux_labels_sym")
            table = None if symbols is None else _build_table(symbols.state["_id2sym"])
            return default_ids, table, DEFAULT_K2_FRAME_SHIFT
        metadata = stored[METADATA_KEY]
        table = _build_table(metadata["words"])
        ids = metadata["ids"]
        frame_shift = float(metadata["frame_shift"])
        table.has_pieces = bool(metadata["has_pieces"])
        if "notation" in metadata:
            table.notation = Notation(metadata["notation"])
        if len(ids) != len(default_ids) or not 0 < frame_shift <= _MAX_FRAME_SHIFT:
            raise ValueError
        return [*map(_validate_string, ids)], table, frame_shift
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
        raise InputError("the utterance ids or words in this file are damaged") from None


def _build_table(words: Mapping[Any, Any]) -> SymbolTable:
    return SymbolTable(
        {int(id): _validate_string(word) for id, word in words.items()}, "the file's word table"
    )


def _validate_string(value: Any) -> str:
    """Return `value` if it is an encodable string of at most `_MAX_STRING_BYTES`, or raise."""
    if len(str.encode(value)) > _MAX_STRING_BYTES:
        raise ValueError
    return str(value)


def build_fsa_entries(lattice: Lattice, table: SymbolTable, frame_shift: float) -> dict[str, Array]:
    """Return the arrays of `Fsa.as_dict` for one lattice.

    Labels are the alignment's ids minus 1, or word ids if there is no alignment. `lm_scores` is
    the weighted sum of the non-acoustic scores.
    """
    if lattice.alignment is not None and lattice.alignment.length.max() > 1:
        frame_arcs = convert_to_kaldi(lattice, frame_shift, is_compact=False)
        scale = {ACOUSTIC: lattice.weights.get(ACOUSTIC, 0.0)}
        lattice = convert_from_kaldi(lattice.id, frame_arcs, lattice.vocabulary, frame_shift)
        lattice = lattice.with_weights(scale)
    words = label = np.array(table.get_ids(lattice.vocabulary))[lattice.label]
    frames = np.zeros(lattice.num_arcs, int)
    if lattice.alignment is not None:
        frames = lattice.alignment.length
        label = np.zeros_like(words)
        label[frames > 0] = lattice.alignment.concatenate_ids() - 1
    elif lattice.times is not None:
        frames = count_arc_frames(lattice, frame_shift)
    rows = build_arc_rows(lattice, label, can_be_final=(words == 0) & (frames == 0))
    lm = lattice.with_weights({ACOUSTIC: 0.0, SCORE: 0.0}).totals.astype(np.float32)
    columns = {
        "aux_labels": words.astype(np.int32),
        FRAMES: frames.astype(np.int32),
        "lm_scores": lm,
    }
    columns = {
        name: np.pad(column, (0, len(rows) - len(column))) for name, column in columns.items()
    }
    columns["aux_labels"][rows[:, 2] == FINAL_LABEL] = FINAL_LABEL
    return {"arcs": rows, **columns}


def format_k2(
    utterances: Sequence[tuple[str, Mapping[str, Array]]], table: SymbolTable, frame_shift: float
) -> bytes:
    """Return the file of one FsaVec, from each utterance's id and `build_fsa_entries`."""
    ids, entries = zip(*utterances, strict=True)
    stored = {"arcs": flatten_fsa_vec([entry["arcs"] for entry in entries])}
    for name in ("aux_labels", FRAMES, "lm_scores"):
        if (column := np.concatenate([entry[name] for entry in entries])).any():
            stored[name] = column
    return format_torch_file(
        stored | build_metadata_entry(ids, stored["aux_labels"], table, frame_shift)
    )
