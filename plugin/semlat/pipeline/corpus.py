"""Rescoring or decoding a whole corpus on many workers, from Python."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import AbstractContextManager, nullcontext
from functools import partial

from semlat.defaults import DEFAULT_ENCODING
from semlat.errors import ErrorHandler, InputError, filter_errors, raise_error
from semlat.files import PathLike
from semlat.formats.audio import Recording
from semlat.formats.lazy_lattice import LatticeEntry
from semlat.formats.reading import find_lattices
from semlat.formats.recordings import find_documents
from semlat.formats.symbol_tables import load_symbol_table
from semlat.lattice import Lattice, Result
from semlat.parallel.documents import map_documents
from semlat.parallel.executors import WorkerPool, start_local_workers
from semlat.parallel.processor import DocumentProcessor
from semlat.parallel.tasks import process_documents
from semlat.pipeline.decoder import Decoder
from semlat.pipeline.rescorer import Rescorer


def rescore_corpus(
    inputs: PathLike | Iterable[PathLike],
    documents: Mapping[str, str] | None = None,
    make: Callable[[], Rescorer] = Rescorer,
    *,
    words: PathLike | None = None,
    jobs: int = 1,
    executor: Executor | None = None,
    on_error: ErrorHandler = raise_error,
) -> Iterator[Result]:
    """What `make().rescore(read_lattices(inputs), documents)` gives, from `jobs` workers.

    They are new processes, or those of `executor`. Each calls `make` once, so that must pickle, as
    a top-level function or a `functools.partial` does.
    """
    with _open_workers(jobs, executor) as workers:
        mapper = partial(
            process_documents, partial(_build_rescoring_processor, make, words), workers
        )
        outcomes = map_documents(mapper, find_lattices(inputs, load_symbol_table(words)), documents)
        yield from map(Result.from_best_path, filter_errors(outcomes, on_error))


def decode_corpus(
    inputs: PathLike | Iterable[PathLike],
    documents: Mapping[str, str] | None = None,
    make: Callable[[], Decoder] = Decoder,
    *,
    scores: bool = False,
    jobs: int = 1,
    executor: Executor | None = None,
    on_error: ErrorHandler = raise_error,
) -> Iterator[Result]:
    """What `make().decode(inputs, documents)` gives, from workers as in `rescore_corpus`.

    With `scores`, folders are searched for `.npy` files, and not for audio.
    """
    with _open_workers(jobs, executor) as workers:
        groups = find_documents(inputs, documents, DEFAULT_ENCODING, scores)
        outcomes = process_documents(partial(_build_decoding_processor, make), workers, groups)
        yield from map(
            Result.from_best_path, filter_errors(itertools.chain.from_iterable(outcomes), on_error)
        )


def _build_rescoring_processor(
    make: Callable[[], Rescorer], words: PathLike | None
) -> DocumentProcessor[LatticeEntry, Lattice]:
    return make().build_processor(load_symbol_table(words))


def _build_decoding_processor(
    make: Callable[[], Decoder],
) -> DocumentProcessor[Recording | InputError, Lattice]:
    return make().build_processor()


def _open_workers(
    jobs: int, executor: Executor | None
) -> AbstractContextManager[WorkerPool | None]:
    if executor:
        return nullcontext(WorkerPool(executor, max(jobs, 1)))
    return start_local_workers(jobs) if jobs > 1 else nullcontext()
