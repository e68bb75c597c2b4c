"""Cutting recordings into utterances, and decoding those in batches that span recordings."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from semlat.arrays import Floats
from semlat.defaults import DEFAULT_SAMPLE_RATE
from semlat.errors import InputError
from semlat.files import get_display_name
from semlat.formats.audio import Recording
from semlat.formats.recordings import SCORES_SUFFIX
from semlat.formats.scores import read_scores
from semlat.frontends.segmentation import segment_utterances
from semlat.lattice import Lattice, Result
from semlat.pipeline.backends.base import Backend, Outcome, Utterance
from semlat.search.targets import Targets

_Key = TypeVar("_Key")


def format_part_id(recording_id: str, start: float) -> str:
    """Name a part by `start`, its first word's time in seconds, in hundredths of a second."""
    return f"{recording_id}-{100 * start:07.0f}"


class _Part(NamedTuple):
    content: Utterance | Outcome
    """An utterance until it is decoded."""
    start: float | None = None
    """Seconds into the recording, or None if it is the whole of it."""


@dataclass(frozen=True)
class BatchDecoder:
    """Reads ahead by at most one batch."""

    backend: Backend
    targets: Targets

    def decode_recordings(
        self, recordings: Iterable[Recording | InputError], raw_rate: int
    ) -> Iterator[Iterator[Lattice | InputError]]:
        """Yield an iterator for each recording. Requesting the next one invalidates it."""
        parts = (
            ((index, recording), part)
            for index, recording in enumerate(recordings)
            for part in self._read_parts(recording, raw_rate)
        )
        for (_, recording), group in itertools.groupby(self._decode_parts(parts), itemgetter(0)):
            yield self._locate_errors(recording, (part for _, part in group))

    def decode_blocks(self, blocks: Iterable[Floats], id: str) -> Iterator[Lattice | InputError]:
        """Decode one recording's samples, which are at the backend's rate."""
        parts = ((id, part) for part in self._cut_parts(blocks, id))
        return self._name_parts(id, (part for _, part in self._decode_parts(parts)))

    def _read_parts(self, recording: Recording | InputError, raw_rate: int) -> Iterator[_Part]:
        """Yield at least one part."""
        try:
            if isinstance(recording, InputError):
                yield _Part(recording)
            elif recording.path.endswith(SCORES_SUFFIX):
                scores = read_scores(Path(recording.path))
                target = self.targets.get(recording.id)
                yield _Part([self.backend.decode_emissions(scores, recording.id, target)])
            else:
                blocks = recording.read_blocks(self.backend.sample_rate or raw_rate, raw_rate)
                yield _Part([])
                yield from self._cut_parts(blocks, recording.id)
        except InputError as error:
            yield _Part(error)

    def _cut_parts(self, blocks: Iterable[Floats], id: str) -> Iterator[_Part]:
        rate = self.backend.sample_rate or DEFAULT_SAMPLE_RATE
        for samples, start in segment_utterances(blocks, rate):
            utterance = Utterance(samples, id, self.targets.get(id), start is not None)
            yield _Part(utterance, start)

    def _decode_parts(self, parts: Iterable[tuple[_Key, _Part]]) -> Iterator[tuple[_Key, _Part]]:
        pending: list[tuple[_Key, _Part]] = []
        for key, part in parts:
            pending.append((key, part))
            count = sum(isinstance(x.content, Utterance) for _, x in pending)
            if count in (0, self.backend.batch_size):
                yield from self._decode_batch(pending)
                pending = []
        yield from self._decode_batch(pending)

    def _decode_batch(self, parts: list[tuple[_Key, _Part]]) -> Iterator[tuple[_Key, _Part]]:
        utterances = [part.content for _, part in parts if isinstance(part.content, Utterance)]
        outcomes = iter(self.backend.decode_batch(utterances))
        for key, part in parts:
            is_utterance = isinstance(part.content, Utterance)
            yield key, part._replace(content=next(outcomes)) if is_utterance else part

    def _locate_errors(
        self, recording: Recording | InputError, parts: Iterable[_Part]
    ) -> Iterator[Lattice | InputError]:
        if isinstance(recording, InputError):
            yield recording
            return
        for outcome in self._name_parts(recording.id, parts):
            if isinstance(outcome, InputError):
                segment = recording.id if recording.document else ""
                outcome.add_location(get_display_name(recording.path), utterance=segment)
            yield outcome

    def _name_parts(self, id: str, parts: Iterable[_Part]) -> Iterator[Lattice | InputError]:
        """A recording in which no part has a word gives one result, as a short silent one does."""
        has_result = False
        for content, start in parts:
            assert not isinstance(content, Utterance)
            for outcome in [content] if isinstance(content, InputError) else content:
                if isinstance(outcome, InputError) or start is None:
                    has_result = True
                    yield outcome
                elif words := Result.from_best_path(lattice := outcome.shift_times(start)).words:
                    has_result = True
                    part_id = format_part_id(id, words[0].start or 0)
                    yield replace(lattice, id=part_id, recording=id)
        if not has_result:
            silence = np.zeros(self.backend.sample_rate or DEFAULT_SAMPLE_RATE, np.float32)
            (content,) = self.backend.decode_batch(
                [Utterance(silence, id, self.targets.get(id), False)]
            )
            yield from [content] if isinstance(content, InputError) else content
