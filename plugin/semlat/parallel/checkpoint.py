"""A checkpoint of finished documents, from which an interrupted run resumes."""

import hashlib
import logging
import pickle
import sqlite3
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from importlib import metadata
from pathlib import Path

from semlat.errors import InputError, SemlatError
from semlat.files import compute_file_fingerprint, get_input_fingerprints
from semlat.formats.audio import Recording
from semlat.formats.formatting import FormattedLattice
from semlat.parallel.processor import Item, Mapper

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"smlt", "big")
_COMMIT_INTERVAL_SECONDS = 1.0

Entries = Iterable[FormattedLattice | InputError]

logger = logging.getLogger(__name__)


@contextmanager
def open_checkpoint(path: Path, settings: str) -> Iterator["Checkpoint"]:
    """Open or create the checkpoint at `path`, and commit it on exit.

    `settings` must describe everything that the outcomes depend on, other than the input files.

    Raises:
        SemlatError: If `path` is not a checkpoint of this format, or cannot be written.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path)) as database:
            _initialize_database(database)
            try:
                yield Checkpoint(database, settings)
            finally:
                database.commit()
    except sqlite3.Error as error:
        raise SemlatError(f"cannot use the checkpoint {path}: {error}") from None


def _initialize_database(database: sqlite3.Connection) -> None:
    (application_id,), (version,), (page_count,) = (
        database.execute(f"PRAGMA {name}").fetchone()
        for name in ("application_id", "user_version", "page_count")
    )
    if not page_count:
        database.executescript(f"""
            BEGIN;
            PRAGMA application_id = {_APPLICATION_ID};
            PRAGMA user_version = {FORMAT_VERSION};
            CREATE TABLE entries (document BLOB, id TEXT, data BLOB, is_rejected INTEGER);
            CREATE INDEX by_document ON entries (document);
            COMMIT;
        """)
    elif (application_id, version) != (_APPLICATION_ID, FORMAT_VERSION):
        raise sqlite3.DatabaseError(f"expected a semlat checkpoint in format {FORMAT_VERSION}")


class Checkpoint:
    """Outcomes keyed by a digest of the document and the settings, so stale ones never match."""

    def __init__(self, database: sqlite3.Connection, settings: str) -> None:
        self._database, self._settings = database, settings
        self._last_commit_time = time.monotonic()

    def map(
        self,
        mapper: Mapper[Item, FormattedLattice | InputError],
        documents: Iterable[Sequence[Item]],
    ) -> Iterator[Entries]:
        """Apply `mapper`, passing it an empty document instead of each finished one."""
        keys: deque[bytes] = deque()
        resumed_count = 0

        def skip_finished() -> Iterator[Sequence[Item]]:
            # The models are loaded at this point, so the inputs include their files.
            run_key = repr(
                (metadata.version("semlat"), self._settings, sorted(get_input_fingerprints()))
            )
            for document in documents:
                keys.append(key := _compute_key(run_key, document))
                yield () if self._select_entries(key).fetchone() else document

        for outcomes in mapper(skip_finished()):
            key = keys.popleft()
            stored_entries = [FormattedLattice(*row) for row in self._select_entries(key)]
            resumed_count += len(stored_entries)
            yield stored_entries or self._store_entries(key, list(outcomes))
        if resumed_count:
            logger.info("%d utterances came from the earlier run", resumed_count)

    def _select_entries(self, key: bytes) -> sqlite3.Cursor:
        query = "SELECT id, data, is_rejected FROM entries WHERE document = ? ORDER BY rowid"
        return self._database.execute(query, [key])

    def _store_entries(self, key: bytes, outcomes: list[FormattedLattice | InputError]) -> Entries:
        rows = [(key, *item[:3]) for item in outcomes if isinstance(item, FormattedLattice)]
        if len(rows) == len(outcomes):  # A document with a failure is retried.
            try:
                self._database.executemany("INSERT INTO entries VALUES (?, ?, ?, ?)", rows)
            except BaseException:
                self._database.rollback()  # An interrupt must not commit a partial document.
                raise
        if time.monotonic() - self._last_commit_time > _COMMIT_INTERVAL_SECONDS:
            self._database.commit()
            self._last_commit_time = time.monotonic()
        return outcomes


def _compute_key(run_key: str, document: Sequence[object]) -> bytes:
    """Hash the document, and the fingerprints of the files that its recordings refer to."""
    files = [
        compute_file_fingerprint(item.path) for item in document if isinstance(item, Recording)
    ]
    return hashlib.sha256(pickle.dumps((run_key, document, files), protocol=5)).digest()
