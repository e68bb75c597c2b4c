"""Submitting documents to workers in batches, and collecting their outcomes in order."""

import logging
import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Future
from pathlib import Path
from typing import Generic
from uuid import uuid4

from semlat.errors import InputError, SemlatError
from semlat.files import register_fingerprints
from semlat.parallel.executors import WorkerPool
from semlat.parallel.processor import DocumentProcessor, Item, Outcome
from semlat.parallel.worker import RunDescriptor, TaskResult, run_task

_SECONDS_PER_TASK = 0.25
"""Long enough to amortize serialization, and short enough to balance the load."""
_MAX_UTTERANCES_PER_TASK = 500
_MAX_TASKS_PER_WORKER = 3

logger = logging.getLogger(__name__)


def process_documents(
    create_processor: Callable[[], DocumentProcessor[Item, Outcome]],
    workers: WorkerPool | None,
    documents: Iterable[Sequence[Item]],
) -> Iterator[Iterable[Outcome | InputError]]:
    """Yield the outcomes of each document, in order.

    `create_processor` is called once per worker, or in this process if `workers` is None. Its
    errors are raised before any document is read.

    Raises:
        SemlatError: If `create_processor` cannot be pickled, or a worker is lost.
    """
    if workers is None:
        return create_processor().map(documents)
    return _Dispatcher(create_processor, workers).map(documents)


class _Dispatcher(Generic[Item, Outcome]):
    def __init__(
        self, create_processor: Callable[[], DocumentProcessor[Item, Outcome]], workers: WorkerPool
    ) -> None:
        try:
            self._run = RunDescriptor(uuid4().hex, pickle.dumps(create_processor), str(Path.cwd()))
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise SemlatError(f"workers need a function that they can import: {error}") from None
        self._workers = workers
        self._batch_size = 1
        self._pending: deque[Future[bytes]] = deque()
        self._logged_messages: set[str] = set()

    def map(self, documents: Iterable[Sequence[Item]]) -> Iterator[list[Outcome | InputError]]:
        try:
            for _ in range(self._workers.jobs):  # Empty tasks load the models concurrently.
                self._submit_batch([], is_last=False)
            self._receive_outcomes()
            for batch, is_last in self._iterate_batches(documents):
                self._submit_batch(batch, is_last)
                while self._pending and (self._is_full or is_last or self._pending[0].done()):
                    yield from self._receive_outcomes()
        except (BrokenExecutor, CancelledError):
            raise SemlatError("a worker was lost; it may have run out of memory") from None

    @property
    def _is_full(self) -> bool:
        return len(self._pending) >= _MAX_TASKS_PER_WORKER * self._workers.jobs

    def _iterate_batches(
        self, documents: Iterable[Sequence[Item]]
    ) -> Iterator[tuple[list[Sequence[Item]], bool]]:
        batch: list[Sequence[Item]] = []
        size = 0
        for document in documents:
            if size >= self._batch_size:
                yield batch, False
                batch = []
                size = 0
            batch.append(document)
            size += max(len(document), 1)
        yield batch, True

    def _submit_batch(self, batch: list[Sequence[Item]], is_last: bool) -> None:
        task = (self._run, batch, is_last)
        executor = self._workers.executor
        if (directory := self._workers.task_directory) is None:
            self._pending.append(executor.submit(run_task, pickle.dumps(task, protocol=5)))
            return
        path = Path(directory, uuid4().hex)
        try:
            with path.open("wb") as file:
                pickle.dump(task, file, protocol=5)
        except OSError as error:
            raise SemlatError(f"cannot write a task to {directory}: {error.strerror}") from None
        self._pending.append(executor.submit(run_task, path))

    def _receive_outcomes(self) -> list[list[Outcome | InputError]]:
        result: TaskResult = pickle.loads(self._pending.popleft().result())
        register_fingerprints(result.inputs)
        for level, message in result.messages:
            if message not in self._logged_messages:
                self._logged_messages.add(message)
                logger.log(level, "%s", message)
        if result.utterance_count:
            target_size = _SECONDS_PER_TASK * result.utterance_count / max(result.seconds, 1e-6)
            max_size = min(4 * self._batch_size, _MAX_UTTERANCES_PER_TASK)
            self._batch_size = max(int(min(target_size, max_size)), 1)
        return result.outcomes
