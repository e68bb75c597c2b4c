"""Finding recordings and their transcripts."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from semlat.arrays import Floats
from semlat.defaults import DEFAULT_ENCODING
from semlat.errors import ErrorHandler, InputError, SemlatError, filter_errors, raise_error
from semlat.files import STANDARD_STREAM, PathLike, iterate_paths
from semlat.formats.audio import Recording, resample_blocks
from semlat.formats.recordings import find_recordings
from semlat.formats.tables import read_transcripts

MAX_RECORDING_SECONDS = 60.0

logger = logging.getLogger(__name__)


class Labelled(NamedTuple):
    """A recording and its transcript."""

    id: str
    words: Sequence[str]
    audio: tuple[Floats, int] | Recording | None
    """Mono samples and their rate; or a file; or None, if the transcript has no recording."""

    def read_samples(self, rate: int) -> Floats:
        """Return mono samples at `rate` Hz; raise InputError if invalid or too long."""
        if isinstance(self.audio, Recording):
            blocks = self.audio.read_blocks(rate)
        elif self.audio is not None and np.ndim(self.audio[0]) == 1:
            blocks = resample_blocks([np.asarray(self.audio[0])[:, None]], self.audio[1], rate)
        else:
            raise InputError("expected one channel of samples, and their rate")
        collected_blocks = []
        length = 0
        for block in blocks:
            collected_blocks.append(block)
            length += len(block)
            if length > MAX_RECORDING_SECONDS * rate:
                raise InputError(
                    f"the recording is over {MAX_RECORDING_SECONDS:g} s; cut it into segments"
                )
        return np.concatenate(collected_blocks)

    def locate_error(self, error: InputError) -> InputError:
        """Return `error` with this recording's path and id."""
        path = self.audio.path if isinstance(self.audio, Recording) else ""
        return error.add_location(path, utterance=self.id)


def read_labelled(
    inputs: PathLike | Iterable[PathLike],
    text: PathLike | None = None,
    *,
    encoding: str = DEFAULT_ENCODING,
    on_error: ErrorHandler = raise_error,
) -> Iterator[Labelled]:
    """Yield each line of the transcripts, with the recording of the same id or None.

    Args:
        inputs: Audio files or directories.
        text: Lines of `utterance words`. By default, the file `text` in or beside each input.
        encoding: The encoding of text files.
        on_error: Called for each input that cannot be read.

    Raises:
        SemlatError: If there is no transcript file, or two recordings have the same id.
    """
    recordings_by_transcript: dict[Path, dict[str, Recording]] = {}
    for input_path in iterate_paths(inputs):
        if input_path == STANDARD_STREAM:
            raise SemlatError("training needs files, and not a pipe")
        default_text = (
            Path(input_path) if Path(input_path).is_dir() else Path(input_path).parent
        ) / "text"
        if not (text or default_text.is_file()):
            raise SemlatError(
                f"there is no {default_text}; give lines of `utterance words` as --text"
            )
        by_id = recordings_by_transcript.setdefault(Path(text or default_text), {})
        for recording in filter_errors(find_recordings(input_path, encoding), on_error):
            if (first := by_id.setdefault(recording.id, recording)) != recording:
                raise SemlatError(f"{first.path} and {recording.path} are both called {first.id}")
    for path, by_id in recordings_by_transcript.items():
        transcripts = read_transcripts(path, encoding)
        _warn_of_ids(f"{path} has no line for", [id for id in by_id if id not in transcripts])
        _warn_of_ids(
            f"{path} lists no known recording as", [id for id in transcripts if id not in by_id]
        )
        yield from (Labelled(id, words, by_id.get(id)) for id, words in transcripts.items())


def _warn_of_ids(cause: str, ids: Sequence[str]) -> None:
    if ids:
        logger.warning("%s %s%s", cause, ids[0], f" or {len(ids) - 1} more" * (len(ids) > 1))
