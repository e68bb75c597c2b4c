"""Local processes and Dask clusters, each as a `concurrent.futures.Executor`."""

import gc
import logging
import multiprocessing
import os
import shutil
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from importlib import metadata
from multiprocessing.connection import Connection
from tempfile import TemporaryDirectory
from typing import NamedTuple

from semlat.defaults import GC_THRESHOLD
from semlat.errors import SemlatError

_THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_CONNECT_TIMEOUT_SECONDS = 10

logger = logging.getLogger(__name__)


class WorkerPool(NamedTuple):
    executor: Executor
    jobs: int
    """The number of tasks that run concurrently."""
    task_directory: str | None = None
    """A directory for passing tasks as files, which is several times faster than a pipe."""


@contextmanager
def start_local_workers(jobs: int) -> Iterator[WorkerPool]:
    """Start `jobs` processes, which exit with this context, or if this process is killed."""
    context = multiprocessing.get_context("spawn")  # torch and CUDA do not survive a fork
    parent_pipe, write_end = context.Pipe(duplex=False)
    thread_count = max((os.cpu_count() or 1) // jobs, 1)
    with ExitStack() as stack:
        directory = stack.enter_context(
            TemporaryDirectory(prefix="semlat-", ignore_cleanup_errors=True)
        )
        with _ignore_terminal_signals():  # Workers inherit this; only the parent handles them.
            pool = ProcessPoolExecutor(
                jobs, context, _initialize_worker, (parent_pipe, thread_count, directory)
            )
            stack.enter_context(pool)
            stack.enter_context(write_end)
            for _ in range(jobs):
                pool.submit(int)
        yield WorkerPool(pool, jobs, directory)


def _initialize_worker(parent_pipe: Connection, thread_count: int, directory: str) -> None:
    def wait_for_parent_exit() -> None:
        with suppress(EOFError):
            parent_pipe.recv()
        shutil.rmtree(directory, ignore_errors=True)  # A killed parent cannot remove it.
        os._exit(1)

    gc.set_threshold(GC_THRESHOLD)
    for name in _THREAD_COUNT_VARIABLES:
        os.environ.setdefault(name, str(thread_count))
    threading.Thread(target=wait_for_parent_exit, daemon=True).start()


@contextmanager
def _ignore_terminal_signals() -> Iterator[None]:
    is_main_thread = threading.current_thread() is threading.main_thread()
    numbers = [
        number
        for number in signal.Signals
        if is_main_thread and number.name in ("SIGINT", "SIGHUP")
    ]
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


@contextmanager
def connect_dask_workers(address: str, min_jobs: int) -> Iterator[WorkerPool]:
    """Connect to the Dask scheduler at `address`, which reschedules a lost worker's tasks.

    Raises:
        SemlatError: If Dask is missing, the scheduler is unreachable, a worker has another
            version of semlat, or one task kills several workers.
    """
    try:
        import distributed
    except ImportError:
        raise SemlatError("--scheduler needs Dask: install semlat's `dask` extra") from None
    try:
        client = distributed.Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SemlatError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        if not client.nthreads():
            logger.info("waiting for a worker to join %s", address)
            client.wait_for_workers(1)
        client_version = metadata.version("semlat")
        for worker, version in client.run(metadata.version, "semlat", on_error="return").items():
            if version != client_version:
                raise SemlatError(f"the worker at {worker} needs semlat {client_version}")
        thread_counts = client.nthreads()
        if max(thread_counts.values(), default=1) > 1:
            logger.warning("semlat uses one thread of each worker; start more, with --nthreads 1")
        try:
            yield WorkerPool(client.get_executor(pure=False), max(len(thread_counts), min_jobs))
        except distributed.KilledWorker as error:
            lost_count = error.allowed_failures + 1
            raise SemlatError(f"one task killed {lost_count} workers; check their memory") from None
