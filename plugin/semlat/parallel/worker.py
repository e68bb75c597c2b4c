"""The worker's side: load a run's models once, then process its batches."""

import logging
import os
import pickle
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, NamedTuple

from semlat.files import track_inputs
from semlat.parallel.processor import DocumentProcessor

_MAX_LOG_RECORDS = 1 << 30
_task_lock = threading.Lock()
"""Serializes a worker's threads, because searches reuse their buffers."""


class RunDescriptor(NamedTuple):
    id: str
    create_processor: bytes
    directory: str
    """The client's working directory, for relative paths."""


class TaskResult(NamedTuple):
    outcomes: list[list[Any]]
    messages: list[tuple[int, str]]
    inputs: set[int]
    utterance_count: int
    seconds: float


def run_task(task: bytes | Path) -> bytes:
    """Run a pickled task, and pickle its result with protocol 5, which keeps arrays read-only."""
    with _task_lock, _capture_logs() as records, track_inputs() as inputs:
        run, batch, is_last = _load_task(task)
        with _change_directory(run.directory):
            processor, model_files = _load_processor(run)
            start_time = time.perf_counter()
            outcomes = [list(outcomes) for outcomes in processor.process_all(batch)]
        if is_last:  # One worker's warnings represent the whole run.
            processor.finish()
        messages = [(record.levelno, record.getMessage()) for record in records]
    seconds = time.perf_counter() - start_time
    result = TaskResult(outcomes, messages, inputs | model_files, sum(map(len, batch)), seconds)
    return pickle.dumps(result, protocol=5)


def _load_task(task: bytes | Path) -> Any:
    if isinstance(task, bytes):
        return pickle.loads(task)
    with task.open("rb") as file:
        contents = pickle.load(file)
    task.unlink()
    return contents


@lru_cache(maxsize=2)  # Concurrent runs may use the same cluster.
def _load_processor(run: RunDescriptor) -> tuple[DocumentProcessor[Any, Any], set[int]]:
    """Return the run's processor, and the fingerprints of the files read to create it."""
    with track_inputs() as files:
        return pickle.loads(run.create_processor)(), files


@contextmanager
def _capture_logs() -> Iterator[list[logging.LogRecord]]:
    logger = logging.getLogger("semlat")
    handler = BufferingHandler(_MAX_LOG_RECORDS)
    logger.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logger.removeHandler(handler)


@contextmanager
def _change_directory(directory: str) -> Iterator[None]:
    previous_directory = Path.cwd()
    with suppress(OSError):  # The bundled models also work on a host without `directory`.
        os.chdir(directory)
    try:
        yield
    finally:
        os.chdir(previous_directory)
