"""One run of a command over utterances: workers, sharding, checkpoints and failure counts."""

import itertools
import logging
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import typer

from semlat.cli.options import OutputOptions, ParallelOptions
from semlat.errors import InputError, SemlatError, filter_errors
from semlat.files import STANDARD_STREAM, get_display_name, open_output, register_input
from semlat.formats.audio import Recording
from semlat.formats.formatting import Formatter, count_replacements
from semlat.formats.names import OutputFormat
from semlat.formats.writing import is_output_directory, write_formatted
from semlat.parallel.checkpoint import open_checkpoint
from semlat.parallel.documents import Documents, get_utterance_id, map_documents, select_shard
from semlat.parallel.executors import connect_dask_workers, start_local_workers
from semlat.parallel.processor import DocumentProcessor, Item, Mapper, Outcome
from semlat.parallel.tasks import process_documents

_FIRST_PROGRESS_SECONDS = 10
_MAX_PROGRESS_INTERVAL_SECONDS = 60
_NAMED_STREAM = re.compile(r"/dev/(fd/\d+|stdin)|/proc/self/fd/\d+")

logger = logging.getLogger(__name__)


class FailureCounter:
    """Logs and counts failed utterances. `finish` exits with status 1 if there were any."""

    def __init__(self) -> None:
        self.failure_count = 0

    def record_failure(self, error: InputError) -> None:
        self.failure_count += 1
        logger.error("error: %s", error)

    def finish(self, done_count: int) -> None:
        logger.info(
            "%d utterance%s done, %d failed",
            done_count,
            "s" * (done_count != 1),
            self.failure_count,
        )
        if self.failure_count:
            raise typer.Exit(1)


class Job(FailureCounter, ExitStack):
    """A context manager that stops the workers and commits the checkpoint on exit."""

    def __init__(self, parallel: ParallelOptions, output: str) -> None:
        FailureCounter.__init__(self)
        ExitStack.__init__(self)
        self._parallel = parallel
        self._shard = _parse_shard(parallel.shard)
        self._rejected_count = 0
        self.replacement_count: int | None = None
        # Shards may share an output directory.
        shard_suffix = f".{self._shard[0] + 1}" if self._shard else ""
        self._checkpoint_path = (
            Path(f"{Path(output)}{shard_suffix}.resume") if parallel.resume else None
        )
        if parallel.resume and output == STANDARD_STREAM:
            raise SemlatError("--resume stores a checkpoint beside the output; name that with -o")

    def map_utterances(
        self,
        create_processor: partial[DocumentProcessor[Item, Outcome]],
        inputs: Iterable[str],
        find_utterances: Callable[[], Iterable[Item]],
        documents: Documents | None = None,
    ) -> Iterator[Outcome]:
        """Yield an outcome per utterance of `inputs`, in order. Errors are logged and counted."""
        if self._shard and (pipe := next(filter(_is_pipe, inputs), None)):
            raise SemlatError(
                f"--shard reads its input twice, and {get_display_name(pipe)} is a pipe"
            )
        utterances = (
            select_shard(find_utterances, documents, *self._shard)
            if self._shard
            else find_utterances()
        )
        mapper = self._build_mapper(create_processor)
        return self._log_progress(map_documents(mapper, utterances, documents))

    def map_documents(
        self,
        create_processor: partial[DocumentProcessor[Item, Outcome]],
        documents: Sequence[Sequence[Item]],
    ) -> Iterator[Outcome]:
        """Yield the outcomes of `documents`, in order. Errors are logged and counted."""

        def iterate_shard() -> Iterator[Sequence[Item]]:
            for utterance in itertools.chain.from_iterable(documents):
                if isinstance(utterance, Recording):  # A resumed run may never open it.
                    register_input(utterance.path)
            iterate_documents = partial(iter, documents)
            yield from (
                select_shard(iterate_documents, None, *self._shard) if self._shard else documents
            )

        mapper = self._build_mapper(create_processor)
        return self._log_progress(itertools.chain.from_iterable(mapper(iterate_shard())))

    def write_outcomes(
        self, outcomes: Iterable[Any], output: OutputOptions, formatter: Formatter
    ) -> None:
        """Write the outcomes that the workers formatted, and finish the job."""
        format = formatter.format
        is_one_file = not is_output_directory(output.output, format)
        if format.is_subtitles and (self._checkpoint_path or self._shard):
            raise SemlatError("subtitles are written whole, so without --resume or --shard")
        if self._checkpoint_path and not formatter.is_stateless:
            raise SemlatError("--resume cannot add to a k2 file, or a Kaldi one without --words")
        if self._shard and format.is_kaldi and not formatter.is_stateless:
            raise SemlatError("each shard would number its words differently; pass --words")
        if self._shard and format is OutputFormat.OPENFST and is_one_file:
            raise SemlatError(
                "shards in OpenFst's format cannot be joined; name a directory with -o"
            )
        done_count = write_formatted(
            outcomes, output.output, formatter, output.scp, self.record_failure
        )
        if is_one_file and not (done_count or self.failure_count):
            for path in [output.output, str(output.scp)] if output.scp else [output.output]:
                with open_output(path):  # Truncate the output of an earlier run.
                    pass
        self.finish(done_count)

    def finish(self, done_count: int) -> None:
        self.close()
        if self._rejected_count:
            logger.info(
                "the grammar rejected %d, whose words are the recogniser's own",
                self._rejected_count,
            )
        if self.replacement_count is not None:
            logger.info("hotword replacements: %d", self.replacement_count)
        if self._checkpoint_path and not self.failure_count:
            self._checkpoint_path.unlink(missing_ok=True)
        super().finish(done_count)

    def _build_mapper(
        self, create_processor: partial[DocumentProcessor[Item, Outcome]]
    ) -> Mapper[Item, Outcome | InputError]:
        settings = repr((create_processor.func.__module__, create_processor.args))
        jobs = self._parallel.jobs
        scheduler = self._parallel.scheduler
        pipe = _NAMED_STREAM.search(settings)
        if pipe and (jobs > 1 or scheduler or self._checkpoint_path):
            raise SemlatError(
                f"{pipe[0]} can be read only once; with workers or --resume, use a file"
            )

        def map_with_workers(documents: Iterable[Sequence[Item]]) -> Iterable[Iterable[Any]]:
            workers = None
            if scheduler:
                workers = self.enter_context(connect_dask_workers(scheduler, jobs))
            elif jobs > 1:
                workers = self.enter_context(start_local_workers(jobs))
            mapper: Mapper[Item, Any] = partial(process_documents, create_processor, workers)
            if not self._checkpoint_path:
                return mapper(documents)
            checkpoint = self.enter_context(open_checkpoint(self._checkpoint_path, settings))
            return checkpoint.map(mapper, documents)

        return map_with_workers

    def _log_progress(self, outcomes: Iterable[Outcome | InputError]) -> Iterator[Outcome]:
        start_time = time.monotonic()
        next_progress_seconds = _FIRST_PROGRESS_SECONDS
        id_hashes: set[int] = set()
        for count, outcome in enumerate(filter_errors(outcomes, self.record_failure), 1):
            if id := get_utterance_id(outcome):
                if hash(id) in id_hashes and len(id_hashes) == count - 1:
                    logger.warning("%s is the first id to come more than once", id)
                id_hashes.add(hash(id))
            self._rejected_count += getattr(outcome, "is_rejected", False)
            if (replacement_count := count_replacements(outcome)) is not None:
                self.replacement_count = (self.replacement_count or 0) + replacement_count
            yield outcome
            if (seconds := time.monotonic() - start_time) > next_progress_seconds:
                logger.info("%d utterances so far, %.3g per second", count, count / seconds)
                next_progress_seconds = round(
                    seconds + min(seconds, _MAX_PROGRESS_INTERVAL_SECONDS)
                )


def _parse_shard(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
    if not (match and 1 <= int(match[1]) <= int(match[2])):
        raise SemlatError(f"--shard takes I/N, with I from 1 to N as in Kaldi's jobs, not {text}")
    return int(match[1]) - 1, int(match[2])


def _is_pipe(name: str) -> bool:
    path = Path(name)
    return name == STANDARD_STREAM or (path.exists() and not (path.is_file() or path.is_dir()))
