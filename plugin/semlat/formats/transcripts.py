"""The best path as Kaldi `text`, CTM or a JSON Lines result."""

import json

from semlat.errors import InputError
from semlat.lattice import Lattice, Result


def format_transcript(lattice: Lattice) -> bytes:
    return f"{lattice.id} {Result.from_best_path(lattice).text}".rstrip().encode() + b"\n"


def format_ctm(lattice: Lattice) -> bytes:
    lines = []
    for word in Result.from_best_path(lattice).words:
        if word.start is None or word.end is None:
            raise InputError("CTM needs times, which this lattice lacks")
        timing = f"{word.start:.3f} {word.end - word.start:.3f}"
        lines.append(
            f"{lattice.recording or lattice.id} 1 {timing} {word.word} {word.confidence:.3f}\n"
        )
    return "".join(lines).encode()


def format_result(lattice: Lattice) -> bytes:
    fields = Result.from_best_path(lattice).to_dict()
    return f"{json.dumps(fields, ensure_ascii=False)}\n".encode()
