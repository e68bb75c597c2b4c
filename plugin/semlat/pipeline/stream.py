"""Decoding live audio, a turn at a time."""

from __future__ import annotations

import copy
import gc
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from semlat.arrays import Floats
from semlat.biasing.scorer import HotwordSource
from semlat.defaults import DEFAULT_PAUSE_SECONDS
from semlat.errors import InputError, SemlatError, check_type
from semlat.files import PathLike, get_display_name
from semlat.formats.audio import Recording, Resampler, convert_samples
from semlat.frontends.segmentation import Segmenter, Utterance
from semlat.grammar.builtins import Phrases
from semlat.grammar.grammar import Grammar
from semlat.lattice import Lattice, Result, Word
from semlat.pipeline.batching import format_part_id
from semlat.pipeline.stream_commands import CommandDetector
from semlat.pipeline.stream_warm_up import warm_up
from semlat.recognition.acceptance import (
    MAX_NEGATION_PAUSE,
    build_rejection,
    reject_after_negation,
)

if TYPE_CHECKING:
    from semlat.pipeline.decoder import Decoder

PartialHandler = Callable[[str, float], None]
"""Takes a partial result, and the seconds of audio so far."""

_MIN_PAUSE_SECONDS, _MAX_PAUSE_SECONDS = 0.3, 10.0
_MAX_CHANNELS = 64
_TURNS_PER_COLLECTION = 10
"""Replaced grammars are reference cycles of few objects but large arrays, which Python's collector
would leave for hours."""
_WARM_UP_AMPLITUDE = 1e-3

_PARTIAL_INTERVAL_SECONDS = 0.3
_PARTIAL_INTERVAL_FRACTION = 0.15
"""Of the turn so far, which bounds the model's work on partial results at about 8 times."""

_ENERGY_RATIO = 4.0
"""By which speech exceeds a pause: 6 dB."""
_MIN_SPEECH_ENERGY = 1e-6
_ONSET_PAUSE_FRAMES, _ONSET_RISE_FRAMES = 10, 3
_CONTEXT_SECONDS = 1.0
"""Of audio before the words of interest, in a pass over part of a turn."""
_DETECTION_DELAY_SECONDS = 0.7
_DETECTION_INTERVAL_SECONDS = 0.24
_MAX_COMMAND_SECONDS = 4.0
_VAD_HANGOVER_SECONDS = 0.3
_TIME_TOLERANCE_SECONDS = 0.2
"""By which two passes may differ about a word's time."""


class AudioStream:
    """Live audio in, and a `Result` for each turn out. Create one with `Decoder.stream`.

    How the audio is cut into chunks makes no difference to the results. A stream is for one thread
    at a time. It follows its decoder's grammar and hotwords until one of its own is set, and never
    changes the decoder.
    """

    def __init__(
        self,
        decoder: Decoder,
        sample_rate: int,
        id: str,
        target: str | None,
        always: str | None,
        pause_seconds: float,
    ) -> None:
        if not decoder.backend.sample_rate:
            raise InputError("audio needs a --model; --tokens is for its .npy scores")
        if not _MIN_PAUSE_SECONDS <= pause_seconds <= _MAX_PAUSE_SECONDS:
            limits = f"[{_MIN_PAUSE_SECONDS}, {_MAX_PAUSE_SECONDS}]"
            raise SemlatError(f"pause_seconds must be in {limits}, got {pause_seconds}")
        check_type(always, str | None, "always")
        self._decoder = decoder
        self._id = id
        self._always = always
        self._pause_seconds = pause_seconds
        self._rate = decoder.backend.sample_rate
        self._resampler = Resampler(sample_rate, self._rate)
        self._segmenter = Segmenter(self._rate, pause_seconds)
        self._peak = self._uncollected_turn_count = 0
        self._is_finished = False
        self._results: list[Result] = []
        self._previous_result: Result | None = None
        self._commands: list[Result] = []  # those reported before the end of their turn
        self._pause_frame_count = self._count_frames(pause_seconds + _VAD_HANGOVER_SECONDS)
        self._energies = deque([0.0] * 2 * self._pause_frame_count, 2 * self._pause_frame_count)
        self._onsets: deque[float] = deque()
        self._detection_time = self._endpoint_check_time = self._peak_energy = 0.0
        self._partial = ""
        self._partial_position = 0
        self.target = target
        warm_up(decoder)
        noise = np.random.default_rng(0).normal(0, _WARM_UP_AMPLITUDE, self._rate // 2)
        decoder.plain.decode_part(noise.astype(np.float32), id, None)

    @property
    def target(self) -> str | None:
        """What the next turn to end is expected to say, or None for any sentence.

        Setting it raises InputError if no sentence satisfies it, and SemlatError with no grammar.
        """
        return self._target

    @target.setter
    def target(self, target: str | None) -> None:
        check_type(target, str | None, "target")
        self._prepare_targets(self._decoder, target)
        self._target = target

    @property
    def grammar(self) -> Grammar | None:
        """It may be replaced by a grammar or its file, which must allow `target` and `always`."""
        return self._decoder.grammar

    @grammar.setter
    def grammar(self, grammar: Grammar | PathLike | None) -> None:
        decoder = copy.copy(self._decoder)
        decoder.grammar = grammar
        self._prepare_targets(decoder, self._target)
        self._decoder = decoder

    def set_list(self, name: str, phrases: Phrases | PathLike) -> None:
        """Replace a list of the grammar. The arguments and errors are `Grammar.with_list`'s."""
        if self.grammar is None:
            raise SemlatError("a list needs a grammar")
        self.grammar = self.grammar.with_list(name, phrases)

    def set_hotwords(self, hotwords: HotwordSource | None) -> None:
        """Replace the hotwords, which are as for `Decoder`. None removes them."""
        self._decoder = self._decoder.with_hotwords(hotwords)

    def feed(self, samples: ArrayLike) -> list[Result]:
        """Take the next chunk, and return the results that it completes, in order.

        Args:
            samples: As for `Decoder.decode_samples`. It may be empty.

        Raises:
            InputError: If `samples` is invalid, or a turn cannot be decoded. The stream can go on.
            SemlatError: If the stream is finished.
        """
        if self._is_finished:
            raise SemlatError("the stream is finished")
        self._segmenter.add_samples(self._resampler(self._convert_chunk(samples)))
        self._read_frames()
        is_idle = not (self._results or self._segmenter.has_speech)
        if self._uncollected_turn_count >= _TURNS_PER_COLLECTION * (1 if is_idle else 2):
            self._uncollected_turn_count = 0
            gc.collect()
        return self._pop_results()

    def finish(self) -> list[Result]:
        """End the audio, and return the results of the turn in progress, if it has words."""
        if not self._is_finished:
            self._is_finished = True
            self._segmenter.add_samples(self._resampler.flush())
            self._read_frames()
            self._decode_turns(self._segmenter.finish())
        return self._pop_results()

    @property
    def partial(self) -> str:
        """The recogniser's own words for the turn so far, which may change; "" between turns.

        Reading it runs the acoustic model, at most once for each 0.3 s of audio.
        """
        segmenter = self._segmenter
        if not segmenter.has_speech:
            return ""
        if self._partial_position <= segmenter.start:
            self._partial = ""
        min_interval = _PARTIAL_INTERVAL_SECONDS * self._rate
        interval = max(min_interval, _PARTIAL_INTERVAL_FRACTION * len(segmenter.samples))
        is_due = segmenter.position - max(self._partial_position, segmenter.start) >= interval
        if is_due and self._partial_position < segmenter.speech_end + min_interval:
            self._partial = " ".join(word.word for word in self._transcribe(0.0))
            self._partial_position = segmenter.position
        return self._partial

    @property
    def seconds(self) -> float:
        """The duration of the audio that has been read, on the clock of the results' times."""
        return self._segmenter.position / self._rate

    def _count_frames(self, seconds: float) -> int:
        return round(seconds * self._rate / self._segmenter.frame_length)

    def _combine_targets(self, target: str | None) -> str | None:
        if not target and (grammar := self.grammar) and grammar.targets:
            target = grammar.targets[-1] if self._always else None
        return f"{target} | {self._always}" if target and self._always else target

    def _prepare_targets(self, decoder: Decoder, target: str | None) -> None:
        if (recogniser := decoder.rescorer.grammar) is None:
            if target or self._always:
                raise SemlatError("a target needs a grammar")
        elif not decoder.backend.applies_grammar:
            recogniser.with_target(self._combine_targets(target))
        if recogniser:
            recogniser.grammar.index_rules()
            # With `always`, the combined target would be satisfiable even if `target` is not.
            for alternative in filter(None, (self._always, target)):
                recogniser.grammar.check_target(alternative)
        decoder.backend.prepare_target(self._combine_targets(target))

    def _convert_chunk(self, samples: ArrayLike) -> Floats:
        """The scale of some types is inferred from the peak, which must be the whole stream's."""
        chunk = np.asarray(samples)
        chunk = chunk[:, None] if chunk.ndim == 1 else chunk
        is_numeric = chunk.dtype.kind in "iuf" and not isinstance(samples, bytearray | memoryview)
        if not (is_numeric and chunk.ndim == 2 and 0 < chunk.shape[1] <= _MAX_CHANNELS):
            return convert_samples(samples)
        is_inferred = chunk.dtype.kind == "f" or chunk.itemsize > 2
        peak_rows = np.full((chunk.shape[1],) * 2, self._peak * is_inferred, chunk.dtype)
        converted = convert_samples(np.concatenate((chunk, peak_rows)))[: len(chunk)]
        if is_inferred and 2 < (peak := np.abs(chunk, dtype=float).max(initial=0)) < np.inf:
            self._peak = max(self._peak, int(peak) - (peak == 2**31))
        return converted

    def _pop_results(self) -> list[Result]:
        results = self._results
        self._results = []
        return results

    def _read_frames(self) -> None:
        segmenter = self._segmenter
        while segmenter.has_frame:
            self._decode_turns(segmenter.read_frame())
            self._energies.append(float(segmenter.samples[-segmenter.frame_length :].var()))
            if self._always:
                self._detect_commands()
            if self._is_noisy_pause():
                self._decode_turns(segmenter.end_part())

    def _transcribe(self, start: float) -> list[Word]:
        """Run the model on the turn in progress, from `start` seconds or the turn's start."""
        segmenter = self._segmenter
        position = max(round(start * self._rate), segmenter.start)
        samples = segmenter.samples[position - segmenter.start :].copy()
        (result,) = self._decoder.plain.decode_part(samples, self._id, None)
        return result.shift_times(position / self._rate).words

    def _is_noisy_pause(self) -> bool:
        """Detect a pause that the voice activity detector takes for speech.

        The energy selects the moments at which the model is asked whether it finds any word.
        """
        segmenter = self._segmenter
        if not segmenter.has_speech:
            self._peak_energy = 0.0
            return False
        self._peak_energy = max(self._peak_energy, self._energies[-1])
        if segmenter.speech_end < segmenter.position or self.seconds < self._endpoint_check_time:
            return False
        if len(segmenter.samples) <= self._pause_frame_count * segmenter.frame_length:
            return False
        recent = list(self._energies)[-self._pause_frame_count :]
        typical_peak = sorted(recent)[-len(recent) // 10]  # brief noises do not count
        if _ENERGY_RATIO * max(typical_peak, *recent[-_ONSET_PAUSE_FRAMES:]) > self._peak_energy:
            return False
        self._endpoint_check_time = self.seconds + self._pause_seconds / 2
        pause_start = self.seconds - self._pause_seconds
        words = self._transcribe(pause_start - 2 * _CONTEXT_SECONDS)
        return all(word.end is not None and word.end <= pause_start for word in words)

    def _detect_commands(self) -> None:
        """Transcribe the start of each phrase, until it is a command or cannot become one."""
        now = self.seconds
        history = list(self._energies)[-_ONSET_PAUSE_FRAMES - _ONSET_RISE_FRAMES - 1 :]
        threshold = max(_ENERGY_RATIO * max(history[:_ONSET_PAUSE_FRAMES]), _MIN_SPEECH_ENERGY)
        onsets = self._onsets
        if history[-1] > threshold and not (onsets and now - onsets[-1] < _MIN_PAUSE_SECONDS):
            if not onsets:
                self._detection_time = now + _DETECTION_DELAY_SECONDS
            onsets.append(now)
        turn_start = self._segmenter.start / self._rate
        while onsets and onsets[0] < max(now - _MAX_COMMAND_SECONDS, turn_start):
            onsets.popleft()
        if not onsets or now < self._detection_time:
            return
        self._detection_time = now + _DETECTION_INTERVAL_SECONDS
        recogniser = self._decoder.rescorer.grammar
        if not (recogniser and self._always):
            return
        detector = CommandDetector(recogniser.grammar, self._always, recogniser.threshold)
        start = onsets[0] - _CONTEXT_SECONDS
        command, pending_start = detector.detect(self._transcribe(start), onsets, now)
        if command and start > turn_start:  # a negation may come before `start`
            words = self._transcribe(start - MAX_NEGATION_PAUSE)
            command, pending_start = detector.detect(words, onsets, now)
        decided_time = now - _DETECTION_DELAY_SECONDS
        if command:
            decided_time = command.words[-1].end or now
            self._report_command(command)
        elif pending_start is not None:
            decided_time = min(decided_time, pending_start - 2 * _CONTEXT_SECONDS)
        while onsets and onsets[0] <= decided_time:
            onsets.popleft()

    def _report_command(self, command: Result) -> None:
        command = self._check_negation(self._name_result(command))
        if command.in_grammar and not any(_is_within(command, x) for x in self._commands):
            self._commands.append(command)
            self._results.append(command)

    def _decode_turns(self, turns: Iterable[Utterance]) -> None:
        for samples, start in turns:
            self._uncollected_turn_count += 1
            target = self._combine_targets(self._target)
            may_split = self._pause_seconds <= DEFAULT_PAUSE_SECONDS
            for result in self._decoder.decode_part(samples, self._id, target, may_split):
                if result.words:
                    self._report_turn(self._name_result(result.shift_times(start or 0.0)))
            turn_start = self._segmenter.start / self._rate
            self._commands = [x for x in self._commands if _get_span(x)[1] > turn_start]
            self._peak_energy = 0.0

    def _report_turn(self, result: Result) -> None:
        """A command is reported once, and cancels the sentence that it interrupted."""
        result = self._check_negation(result)
        self._previous_result = result
        if any(_is_within(result, command) for command in self._commands):
            return
        start, _ = _get_span(result)
        recogniser = self._decoder.rescorer.grammar
        is_interrupted = any(start < _get_span(command)[1] for command in self._commands)
        if is_interrupted and result.in_grammar and recogniser:
            rejection = build_rejection("interrupted", recogniser.options, [result.spoken_words])
            rejection = replace(rejection, word_confidences=result.understanding.word_confidences)
            result = Result(replace(result.lattice, understanding=rejection), result.path)
        self._results.append(result)

    def _check_negation(self, result: Result) -> Result:
        recogniser = self._decoder.rescorer.grammar
        if recogniser and self._previous_result:
            return reject_after_negation(result, self._previous_result, recogniser.options)
        return result

    def _name_result(self, result: Result) -> Result:
        """A turn is named like a part of a long recording."""
        part_id = format_part_id(self._id, _get_span(result)[0])
        return Result(replace(result.lattice, id=part_id, recording=self._id), result.path)


def _get_span(result: Result) -> tuple[float, float]:
    return result.words[0].start or 0.0, result.words[-1].end or 0.0


def _is_within(result: Result, command: Result) -> bool:
    start, end = _get_span(result)
    command_start, command_end = _get_span(command)
    return max(command_start - start, end - command_end) <= _TIME_TOLERANCE_SECONDS


def decode_pipe(
    decoder: Decoder,
    recording: Recording,
    raw_rate: int,
    always: str | None,
    on_partial: PartialHandler | None,
) -> Iterator[Lattice | InputError]:
    """Decode `recording` as it arrives. With no word in it, it gives one empty result."""
    target = decoder.targets.get(recording.id)
    rate = decoder.backend.sample_rate or raw_rate
    has_result = False
    previous_partial = ""
    try:
        stream = decoder.stream(rate, target=target, always=always, id=recording.id)
        for block in itertools.chain(recording.read_blocks(rate, raw_rate), [None]):
            for result in stream.finish() if block is None else stream.feed(block):
                has_result = True
                yield result.lattice
            if on_partial and stream.partial != previous_partial:
                previous_partial = stream.partial
                if previous_partial:
                    on_partial(previous_partial, stream.seconds)
        if not has_result:
            silence = np.zeros(rate, np.float32)
            yield from (x.lattice for x in decoder.decode_part(silence, recording.id, target))
    except InputError as error:
        yield error.add_location(get_display_name(recording.path))
