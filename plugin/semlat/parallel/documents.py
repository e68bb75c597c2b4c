"""Grouping a stream of utterances into documents, and restoring the input order of outcomes."""

import logging
import os
import pickle
import tempfile
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import IO, Any

from semlat.errors import SemlatError
from semlat.parallel.processor import Item, Mapper, Outcome

Documents = Mapping[str, str]
"""The document of each utterance id, in spoken order. An unlisted utterance is its own document."""

logger = logging.getLogger(__name__)


def map_documents(
    mapper: Mapper[Item, Outcome], utterances: Iterable[Item], documents: Documents | None
) -> Iterator[Outcome]:
    """Group `utterances` by document, apply `mapper`, and yield the outcomes in input order.

    Incomplete documents and out-of-order outcomes are buffered in a temporary file.

    Raises:
        SemlatError: If the temporary file cannot be written.
    """
    pending_indices: deque[list[int]] = deque()

    def record_indices(group: list[tuple[int, Item]]) -> list[Item]:
        pending_indices.append([index for index, _ in group])
        return [utterance for _, utterance in group]

    with tempfile.SpooledTemporaryFile(max_size=1) as file:
        spill_file = _SpillFile(file)
        groups = _group_by_document(utterances, documents, spill_file)
        next_index = 0
        buffered_indices: set[int] = set()
        for outcomes in mapper(map(record_indices, groups)):
            for index, outcome in zip(pending_indices.popleft(), outcomes, strict=True):
                if index != next_index:
                    spill_file.put(index, outcome)
                    buffered_indices.add(index)
                    continue
                yield outcome
                next_index += 1
                while next_index in buffered_indices:
                    buffered_indices.remove(next_index)
                    yield spill_file.pop(next_index)
                    next_index += 1
            del outcomes  # Free them before the next document is read.


def select_shard(
    find_utterances: Callable[[], Iterable[Item]],
    documents: Documents | None,
    shard_index: int,
    shard_count: int,
) -> Iterator[Item]:
    """Yield the utterances of shard `shard_index`, counted from 0. A shard may be empty.

    Shards are runs of whole documents with about equal numbers of utterances.
    `find_utterances` is called twice, the first time to count them.
    """
    documents = documents or {}
    sizes = Counter(documents.get(get_utterance_id(item)) for item in find_utterances())
    total_count = max(sizes.total(), 1)
    assigned_count = 0
    is_selected: dict[str | None, bool] = {}
    for utterance in find_utterances():
        document = documents.get(get_utterance_id(utterance))
        if document is None or document not in is_selected:
            is_selected[document] = assigned_count * shard_count // total_count == shard_index
            assigned_count += 1 if document is None else sizes[document]
        if is_selected[document]:
            yield utterance


def get_utterance_id(item: object) -> str:
    """Return the id of `item`, or "" for an item without one, such as an error or a text line."""
    return getattr(item, "id", "")


class _SpillFile:
    """Pickled objects in an unnamed file, keyed by input index."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._offsets: dict[int, int] = {}

    def put(self, index: int, value: object) -> None:
        try:
            if not self._offsets and self._file.tell():
                self._file.truncate(0)
            self._offsets[index] = self._file.seek(0, os.SEEK_END)
            pickle.dump(value, self._file, protocol=5)  # Protocol 5 keeps arrays read-only.
            self._file.flush()
        except OSError as error:
            with suppress(OSError):  # A later close would raise, and hide this error.
                self._file.close()
            directory = tempfile.gettempdir()
            raise SemlatError(f"cannot buffer lattices in {directory}: {error}") from None

    def pop(self, index: int) -> Any:
        self._file.seek(self._offsets.pop(index))
        return pickle.load(self._file)


def _group_by_document(
    utterances: Iterable[Item], documents: Documents | None, spill_file: _SpillFile
) -> Iterator[list[tuple[int, Item]]]:
    """Yield a document's (input index, utterance) pairs when it is complete or the input ends."""
    document_by_id = documents or {}
    spoken_order = {id: position for position, id in enumerate(document_by_id)}
    missing_counts = Counter(document_by_id.values())
    missing_ids = set(document_by_id)
    spilled_indices: dict[str, list[int]] = defaultdict(list)
    current_document = ""
    in_memory: list[tuple[int, Item]] = []
    unlisted_count = 0

    def pop_document(document: str) -> list[tuple[int, Item]]:
        group = [(index, spill_file.pop(index)) for index in spilled_indices.pop(document, ())]
        group += in_memory
        in_memory.clear()
        return sorted(group, key=lambda pair: spoken_order[pair[1].id])

    for index, utterance in enumerate(utterances):
        id = get_utterance_id(utterance)
        if (document := document_by_id.get(id)) is None:
            unlisted_count += bool(id)
            yield [(index, utterance)]
            continue
        while document != current_document and in_memory:
            spilled_indices[current_document].append(in_memory[0][0])
            spill_file.put(*in_memory.pop(0))
        current_document = document
        in_memory.append((index, utterance))
        missing_counts[document] -= id in missing_ids
        missing_ids.discard(id)
        if not missing_counts[document]:
            yield pop_document(document)
    if in_memory:
        yield pop_document(current_document)
    yield from map(pop_document, list(spilled_indices))
    if documents is not None and unlisted_count:
        logger.warning(
            "%d utterances are not in the list of documents, and had no context", unlisted_count
        )
