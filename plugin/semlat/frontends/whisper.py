"""A beam search for Whisper, with language detection, word times and guards against loops."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from semlat.arrays import Floats
from semlat.errors import InputError, SemlatError
from semlat.frontends.beam import Beam, Path, Step, create_beams
from semlat.frontends.pretrained import ModelKind, PretrainedModel, run_inference, torch
from semlat.frontends.sequence import Encoding, Hypothesis, Scorers, SearchOptions, SequenceModel
from semlat.frontends.whisper_decoder import WhisperDecoder
from semlat.frontends.whisper_timing import FRAME_SHIFT, align_tokens
from semlat.stepwise.guards import GuardedState, find_period, forbid_unsupported_tokens
from semlat.tokens.lexicon import Speller

_MAX_BATCH_SIZE = 16
_MAX_BATCH_BYTES = 1 << 31
"""For the cross-attention keys and values of a batch."""
_NO_SPEECH_THRESHOLD = 0.6
_MIN_MEAN_LOGPROB = -1.0
_END_BEAM = 1.0
"""A path may end only if that is within this many nats of its best extension. The sum of log
probabilities would otherwise favour omitting the rest of a difficult utterance."""
_EXTRA_STEP_COUNT = 6
"""How long the search continues once a finished path leads, for alternatives with more tokens."""
_BASE_TOKEN_COUNT = 12
_LOOP_TOKENS_PER_SECOND = 7
"""Faster than speech, so that text which a speaker does repeat is not taken for a loop."""
_MAX_TOKENS_PER_SECOND = 30
_LOOP_REPEAT_COUNT = 3
_BLOCKED_NGRAM_SIZE = 4


@dataclass(frozen=True)
class WhisperEncoding(Encoding):
    prompt: tuple[int, ...] = ()
    """The decoder's first tokens, which include the language. Equally many within a batch."""


class WhisperModel(PretrainedModel, SequenceModel):
    """A `SequenceModel` for utterances of up to 30 s, with the arguments of `PretrainedModel`.

    Args:
        language: A code such as "de" or a name such as "German". By default it is detected in
            each utterance.

    Raises:
        SemlatError: If the model does not have `language`.
    """

    kind = ModelKind.WHISPER
    hotword_scale = 0.6

    def __init__(self, name: str, device: str | None = None, language: str | None = None) -> None:
        super().__init__(name, device)
        self._arguments += (language,)
        config = self._model.config
        self._end_id: int = config.eos_token_id
        tokens = self._list_tokens(self._end_id, self._end_id + 1)
        self.speller = Speller(tokens, blank=self._end_id)
        self._decoder = WhisperDecoder(self._model)
        self._start_id: int = config.decoder_start_token_id
        if "<|notimestamps|>" not in tokens or tokens[self._start_id] != "<|startoftranscript|>":
            raise SemlatError(
                f"the tokenizer of {name} does not fit the model: token {self._start_id} is "
                f"{tokens[self._start_id]!r}, and must be <|startoftranscript|>"
            )
        self._no_timestamps_id = tokens.index("<|notimestamps|>")
        self._no_speech_id = self._no_timestamps_id - 1
        self._task_id = tokens.index("<|transcribe|>")
        self._language_ids = self._find_language_ids(language)
        settings = self._model.generation_config
        self._suppression = np.zeros(len(tokens), np.float32)
        self._suppression[list(settings.suppress_tokens or ())] = -np.inf
        self._suppression[self._end_id + 1 :] = -np.inf
        self._initially_suppressed_ids = list(settings.begin_suppress_tokens or ())
        byte_count = 8 * config.decoder_layers * config.max_source_positions * config.d_model
        self.batch_size = min(max(_MAX_BATCH_BYTES // byte_count, 1), _MAX_BATCH_SIZE)

    def encode(self, batch: Sequence[Floats]) -> list[Encoding]:
        """Raises InputError if an utterance is longer than the model's window."""
        durations = [len(samples) / self.sample_rate for samples in batch]
        if max(durations, default=0) > (limit := self._features.chunk_length):
            raise InputError(f"Whisper takes up to {limit} s at once, got {max(durations):.1f} s")
        return self.build_encodings(self.run_encoder(batch), durations)

    def run_encoder(self, batch: Sequence[Floats]) -> list[Any]:
        """The first half of `encode`: return a tensor by frame and feature for each utterance."""
        with run_inference():
            encoder = self._model.get_encoder()
            return self._map_batches(lambda x: encoder(x.input_features).last_hidden_state, batch)

    def build_encodings(self, states: Sequence[Any], durations: Sequence[float]) -> list[Encoding]:
        """The second half: project the states, and detect the language and the lack of speech."""
        if not states:
            return []
        with run_inference():
            sources = [self._decoder.project_encoder_states(x) for x in states]
            token_ids = torch.full((len(states), 1), self._start_id, device=self.device)
            output = self._decoder.run(token_ids, sources, [1] * len(states))
            logprobs = self._decoder.compute_logprobs(output.states[:, 0]).cpu().numpy()
        encodings: list[Encoding] = []
        for source, duration, row in zip(sources, durations, logprobs, strict=True):
            prompt = [self._start_id, self._no_timestamps_id]
            if self._language_ids:
                prompt[1:1] = max(self._language_ids, key=row.__getitem__), self._task_id
            probability = math.exp(row[self._no_speech_id])
            encodings.append(WhisperEncoding(source, duration, probability, tuple(prompt)))
        return encodings

    def search(
        self,
        encodings: Sequence[Encoding],
        scorers: Scorers | None = None,
        options: SearchOptions | None = None,
    ) -> list[list[Hypothesis]]:
        """An utterance that loops is searched again, with no 4-gram of tokens allowed twice."""
        beams = create_beams(scorers, len(encodings), options or self.search_options)
        searches = [_TokenSearch(x, y, self._end_id) for x, y in zip(beams, encodings, strict=True)]
        with run_inference():
            self._run_searches(searches)
            self._run_searches([search.restart() for search in searches if search.has_loop])
        return [self._list_hypotheses(search.beam, search.encoding) for search in searches]

    def score_tokens(self, encoding: Encoding, token_ids: Sequence[int]) -> float:
        assert isinstance(encoding, WhisperEncoding)
        inputs = [*encoding.prompt, *token_ids]
        if len(inputs) > self._model.config.max_target_positions:
            return -math.inf
        with run_inference():
            output = self._decoder.run(
                torch.tensor([inputs], device=self.device), [encoding.states], [1]
            )
            logprobs = self._decoder.compute_logprobs(output.states[0, len(encoding.prompt) - 1 :])
            return float(logprobs[range(len(logprobs)), [*token_ids, self._end_id]].sum())

    def _find_language_ids(self, language: str | None) -> list[int]:
        """Return the language tokens to choose from. An English-only model has none."""
        from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

        settings = self._model.generation_config
        is_multilingual = getattr(settings, "is_multilingual", self._end_id != 50256)
        language_ids = range(self._start_id + 1, self._task_id - 1) if is_multilingual else ()
        ids_by_code = {self.speller.tokens[id].strip("<|>"): [id] for id in language_ids}
        if language is None:
            return list(language_ids)
        ids_by_code = ids_by_code or {"en": []}
        name = language.strip().lower()
        code = TO_LANGUAGE_CODE.get(name, name.replace("_", "-").partition("-")[0])
        if code not in ids_by_code:
            codes = ", ".join(sorted(ids_by_code))
            raise SemlatError(f"{self.name} has no language {language!r}; it has {codes}")
        return ids_by_code[code]

    def _run_searches(self, searches: Sequence["_TokenSearch"]) -> None:
        inputs = [search.encoding.prompt for search in searches]
        cache = None
        while searches:
            row_counts = [len(search.paths) for search in searches]
            sources = [search.encoding.states for search in searches]
            token_ids = torch.tensor(inputs, device=self.device)
            output = self._decoder.run(token_ids, sources, row_counts, cache)
            logprobs = self._decoder.compute_logprobs(output.states[:, -1]).cpu().numpy()
            logprobs += self._suppression
            if cache is None:
                logprobs[:, self._initially_suppressed_ids] = -np.inf
            attention = output.attention.cpu().numpy()
            is_last = output.cache[0][0].shape[2] >= self._model.config.max_target_positions
            parent_rows = []
            for search, end in zip(searches, np.cumsum(row_counts).tolist(), strict=True):
                begin = end - len(search.paths)
                parents = search.extend_paths(logprobs[begin:end], attention[begin:end], is_last)
                parent_rows += [begin + parent for parent in parents]
            searches = [search for search in searches if search.paths]
            inputs = [path.token_ids[-1:] for search in searches for path in search.paths]
            rows = torch.tensor(parent_rows, dtype=torch.long, device=self.device)
            cache = [(keys[rows], values[rows]) for keys, values in output.cache]

    def _list_hypotheses(self, beam: Beam, encoding: Encoding) -> list[Hypothesis]:
        if beam.finished and encoding.no_speech_probability > _NO_SPEECH_THRESHOLD:
            best = max(beam.finished, key=lambda path: path.total)
            if best.model_score < _MIN_MEAN_LOGPROB * len(best.token_ids):
                score = math.log(encoding.no_speech_probability)
                empty = Hypothesis(
                    (), np.zeros((0, 2)), np.zeros(0), score, beam.score_end(beam.start)
                )
                return [empty] if empty.total > -math.inf else []
        return beam.list_hypotheses(partial(_build_hypothesis, encoding))


def _build_hypothesis(encoding: Encoding, path: Path) -> Hypothesis:
    """The last token of `path` is the end token."""
    times = align_tokens(np.stack([step.alignment for step in path.steps]))
    logprobs = np.array([step.logprob for step in path.steps[:-1]])
    scores = (path.model_score, path.scorer_score)
    return Hypothesis(path.token_ids[:-1], np.minimum(times, encoding.duration), logprobs, *scores)


class _TokenSearch:
    """One utterance's paths, which all have the same number of tokens."""

    def __init__(self, beam: Beam, encoding: Encoding, end_id: int) -> None:
        assert isinstance(encoding, WhisperEncoding)
        self.beam = beam
        self.encoding = encoding
        self.paths = [beam.start]
        self.has_loop = False
        self._end_id = end_id
        self._states = [GuardedState(beam.start.state)]
        self._blocks_repeats = False
        self._extra_step_count = 0

    def restart(self) -> "_TokenSearch":
        self.beam.finished.clear()
        self.paths = [self.beam.start]
        self._states = [GuardedState(self.beam.start.state)]
        self._blocks_repeats = True
        self._extra_step_count = 0
        return self

    def extend_paths(self, logprobs: Floats, attention: Floats, is_last: bool) -> list[int]:
        """Replace `paths` by their best extensions, and return the index of each one's parent."""
        beam, paths = self.beam, self.paths
        is_last = is_last or self._exceeds_rate(paths[0], _MAX_TOKENS_PER_SECOND)
        is_leading = all(paths[0].total > path.total for path in beam.finished)
        if is_leading and not self._blocks_repeats and (is_last or self._is_loop(paths[0])):
            self.has_loop = True
            self.paths = []
            return []
        bonuses = beam.score_next_tokens(paths, logprobs.shape[1])
        bonuses[:, self._end_id] = [beam.score_end(path) for path in paths]
        self._forbid_tokens(logprobs, bonuses, is_last)
        frame_count = max(math.ceil(self.encoding.duration / FRAME_SHIFT), 1)
        weights = attention[:, :, :frame_count].copy()
        candidates: list[Path] = []
        for index, token_id, logprob, bonus in beam.select_tokens(paths, logprobs, bonuses):
            path = paths[index].add_token(token_id, Step(logprob, weights[index]), logprob, bonus)
            (beam.finished if token_id == self._end_id else candidates).append(path)
        self._extra_step_count += not is_leading
        is_done = self._extra_step_count >= _EXTRA_STEP_COUNT and not is_leading
        self.paths = [] if is_done else beam.prune(candidates, beam.finished)
        indices = {path.token_ids: index for index, path in enumerate(paths)}
        parents = [indices[path.token_ids[:-1]] for path in self.paths]
        self._states = [
            self._states[parent].advance(path.state, path.scorer_score - paths[parent].scorer_score)
            for parent, path in zip(parents, self.paths, strict=True)
        ]
        return parents

    def _forbid_tokens(self, logprobs: Floats, bonuses: Floats, is_last: bool) -> None:
        """Set the forbidden entries of `logprobs` or `bonuses` to -inf."""
        end_id = self._end_id
        if is_last:
            logprobs[:, :end_id] = -np.inf
        for index, (row, bonus_row) in enumerate(zip(logprobs, bonuses, strict=True)):
            if self._blocks_repeats:
                row[_list_ngram_continuations(self.paths[index].token_ids)] = -np.inf
            state = self._states[index]
            forbid_unsupported_tokens(self.beam.scorer, state, row, bonus_row, [end_id])
            if ((row > row[end_id] + _END_BEAM) & (bonus_row > -np.inf)).any():
                row[end_id] = -np.inf

    def _is_loop(self, path: Path) -> bool:
        is_too_fast = self._exceeds_rate(path, _LOOP_TOKENS_PER_SECOND)
        return is_too_fast and find_period(path.token_ids, _LOOP_REPEAT_COUNT) > 0

    def _exceeds_rate(self, path: Path, tokens_per_second: int) -> bool:
        return len(path.token_ids) > _BASE_TOKEN_COUNT + tokens_per_second * self.encoding.duration


def _list_ngram_continuations(token_ids: tuple[int, ...]) -> list[int]:
    """Return the tokens that would complete an n-gram that `token_ids` already has."""
    size = _BLOCKED_NGRAM_SIZE - 1
    context = token_ids[-size:]
    return [
        x
        for end, x in enumerate(token_ids)
        if end >= size and token_ids[end - size : end] == context
    ]
