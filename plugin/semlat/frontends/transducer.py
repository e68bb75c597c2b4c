"""A frame-synchronous beam search for transformers' transducers: RNN-T and TDT."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from semlat.arrays import Floats
from semlat.frontends.beam import Beam, Path, Step, create_beams
from semlat.frontends.pretrained import ModelKind, PretrainedModel, run_inference, torch
from semlat.frontends.sequence import Encoding, Hypothesis, Scorers, SearchOptions, SequenceModel
from semlat.tokens.lexicon import Speller

_DURATION_BEAM_FRACTION = 0.4
"""Durations are pruned with this part of the beam, since most lead to the same tokens."""

_TokenIds = tuple[int, ...]


class TransducerModel(PretrainedModel, SequenceModel):
    """A `SequenceModel` with the arguments of `PretrainedModel`.

    Attributes:
        frame_shift: Seconds per row of an encoding's `states`.
    """

    kind = ModelKind.TRANSDUCER
    batch_size = 32
    hotword_scale = 0.8
    search_options = SearchOptions(beam_size=10)

    def __init__(self, name: str, device: str | None = None) -> None:
        super().__init__(name, device)
        config = self._model.config
        self._blank: int = config.blank_token_id
        tokens = self._list_tokens(self._blank, config.vocab_size - 1)
        self.speller = Speller(tokens, blank=self._blank)
        self._durations: list[int] = list(getattr(config, "durations", [0]))
        """The frames that a token may advance. A blank advances at least one."""
        hop_length = self._features.hop_length * config.encoder_config.subsampling_factor
        self.frame_shift: float = hop_length / self.sample_rate

    def encode(self, batch: Sequence[Floats]) -> list[Encoding]:
        def run_encoder(inputs: Any) -> list[Any]:
            output = self._model.get_audio_features(**inputs)
            frame_counts = output.attention_mask.sum(-1).tolist()
            return [x[:count] for x, count in zip(output.pooler_output, frame_counts, strict=True)]

        with run_inference():
            states = self._map_batches(run_encoder, batch)
        return [Encoding(x, len(y) / self.sample_rate) for x, y in zip(states, batch, strict=True)]

    def search(
        self,
        encodings: Sequence[Encoding],
        scorers: Scorers | None = None,
        options: SearchOptions | None = None,
    ) -> list[list[Hypothesis]]:
        beams = create_beams(scorers, len(encodings), options or self.search_options)
        max_symbols = self._model.config.max_symbols_per_step
        searches = [
            _FrameSearch(beam, encoding.states, self._blank, self._durations, max_symbols)
            for beam, encoding in zip(beams, encodings, strict=True)
        ]
        with run_inference():
            while searches := [search for search in searches if search.select_next_paths()]:
                self._extend_paths(searches)
        return [
            beam.list_hypotheses(partial(self._build_hypothesis, encoding))
            for beam, encoding in zip(beams, encodings, strict=True)
        ]

    def score_tokens(self, encoding: Encoding, token_ids: Sequence[int]) -> float:
        """The forward algorithm. Unlike the search, it does not limit the tokens of one frame."""
        frame_count = len(encoding.states)
        forward = np.full((len(token_ids) + 2, frame_count + max(self._durations) + 1), -np.inf)
        forward[0, 0] = 0.0
        durations = np.array(self._durations)
        with run_inference():
            inputs = torch.tensor([[self._blank, *token_ids]], device=self.device)
            for index, prediction in enumerate(self._model.decoder(inputs)[0]):
                logprobs, duration_logprobs = self._run_joint(encoding.states, prediction)
                row = forward[index]
                for frame in range(frame_count):
                    scores = row[frame] + logprobs[frame, self._blank] + duration_logprobs[frame]
                    np.logaddexp.at(row, frame + np.maximum(durations, 1), scores)
                if index < len(token_ids):
                    scores = row[:frame_count] + logprobs[:, token_ids[index]]
                    targets = np.arange(frame_count)[:, None] + durations
                    np.logaddexp.at(
                        forward[index + 1], targets, scores[:, None] + duration_logprobs
                    )
        return float(np.logaddexp.reduce(forward[len(token_ids), frame_count:]))

    def _extend_paths(self, searches: Sequence["_FrameSearch"]) -> None:
        """Run the networks once, on the current paths of all utterances."""
        self._run_predictor(searches)
        frames = [search.states[search.frame] for search in searches for _ in search.paths]
        predictions = [x.predictor_states[path.token_ids] for x in searches for path in x.paths]
        outputs = self._run_joint(torch.stack(frames), torch.stack(predictions)[:, 0])
        splits = np.cumsum([len(search.paths) for search in searches[:-1]], dtype=int)
        for search, *parts in zip(searches, *(np.split(x, splits) for x in outputs), strict=True):
            search.extend_paths(*parts)

    def _run_predictor(self, searches: Sequence["_FrameSearch"]) -> None:
        """Store the output, hidden states and cell states for each new token sequence."""
        new = [
            (search.predictor_states, path.token_ids)
            for search in searches
            for path in search.paths
            if path.token_ids not in search.predictor_states
        ]
        if not new:
            return
        decoder = self._model.decoder
        last_ids = [token_ids[-1:] or (self._blank,) for _, token_ids in new]
        lstm_states = None
        if new[0][1]:  # all utterances start in the same call
            previous = torch.stack([cache[token_ids[:-1]] for cache, token_ids in new], dim=1)
            lstm_states = previous[1:].chunk(2)
        embeddings = decoder.embedding(torch.tensor(last_ids, device=self.device))
        output, lstm_states = decoder.lstm(embeddings, lstm_states)
        states = torch.cat([decoder.decoder_projector(output).transpose(0, 1), *lstm_states])
        for (cache, token_ids), state in zip(new, states.unbind(1), strict=True):
            cache[token_ids] = state

    def _run_joint(self, frames: Any, predictions: Any) -> tuple[Floats, Floats]:
        """Return the log probabilities of tokens and of durations, with a row for each frame."""
        logits = self._model.joint(decoder_hidden_states=predictions, encoder_hidden_states=frames)
        token_count = len(self.speller.tokens)
        logprobs = logits[:, :token_count].log_softmax(-1).cpu().numpy()
        if logits.shape[1] == token_count:
            return logprobs, np.zeros((len(logprobs), 1))
        return logprobs, logits[:, token_count:].log_softmax(-1).cpu().numpy()

    def _build_hypothesis(self, encoding: Encoding, path: Path) -> Hypothesis:
        frames = np.array([step.alignment for step in path.steps], float).reshape(-1, 2)
        frames[:-1, 1] = np.minimum(frames[:-1, 1], frames[1:, 0])
        times = np.minimum(frames * self.frame_shift, encoding.duration)
        logprobs = np.array([step.logprob for step in path.steps])
        return Hypothesis(path.token_ids, times, logprobs, path.model_score, path.scorer_score)


class _FrameSearch:
    """One utterance's paths by position: a frame, and the number of tokens emitted in it.

    Paths compete only at the same position, where the alignments of one sequence are summed.
    """

    def __init__(
        self, beam: Beam, states: Any, blank: int, durations: list[int], max_symbols: int
    ) -> None:
        self.states = states
        self.predictor_states: dict[_TokenIds, Any] = {}
        self.paths: list[Path] = []
        self.frame = 0
        self._symbol_count = 0
        self._beam = beam
        self._blank = blank
        self._durations = durations
        self._max_symbols = max_symbols
        self._frame_count = len(states)
        self._pending: dict[tuple[int, int], dict[_TokenIds, Path]] = defaultdict(dict)
        self._pending[0, 0][()] = beam.start

    def select_next_paths(self) -> bool:
        """Set `paths` to the best at the next position. Return False at the end."""
        while self._pending:
            self.frame, self._symbol_count = position = min(self._pending)
            paths = self._pending.pop(position).values()
            if self.frame == self._frame_count:
                for path in paths:
                    path.scorer_score += self._beam.score_end(path)
                self._beam.finished = [path for path in paths if path.total > -math.inf]
                break
            later_paths = [
                path
                for (frame, _), group in self._pending.items()
                if frame < self._frame_count  # the scorer may yet forbid a finished path
                for path in group.values()
            ]
            self.paths = self._beam.prune(paths, later_paths)
            if self.paths:
                return True
        return False

    def extend_paths(self, logprobs: Floats, duration_logprobs: Floats) -> None:
        bonuses = self._beam.score_next_tokens(self.paths, logprobs.shape[1])
        choices = [self._select_durations(row) for row in duration_logprobs.tolist()]
        is_frame_full = self._symbol_count + 1 >= self._max_symbols
        for index, token_id, logprob, bonus in self._beam.select_tokens(
            self.paths, logprobs, bonuses
        ):
            path = self.paths[index]
            for duration_logprob, duration in choices[index]:
                score = logprob + duration_logprob
                end_frame = self.frame + max(duration, 1)
                if token_id == self._blank:
                    self._add_path(path.add_score(score), end_frame)
                    continue
                step = Step(logprob, (self.frame, end_frame))
                frame = end_frame if duration or is_frame_full else self.frame
                self._add_path(path.add_token(token_id, step, score, bonus), frame)

    def _select_durations(self, logprobs: list[float]) -> list[tuple[float, int]]:
        options = self._beam.options
        ranked = sorted(zip(logprobs, self._durations, strict=True), reverse=True)
        floor = ranked[0][0] - _DURATION_BEAM_FRACTION * options.beam
        return [choice for choice in ranked[: options.beam_size] if choice[0] >= floor]

    def _add_path(self, path: Path, frame: int) -> None:
        symbol_count = self._symbol_count + 1 if frame == self.frame else 0
        paths = self._pending[min(frame, self._frame_count), symbol_count]
        other = paths.setdefault(path.token_ids, path)
        if other is not path:
            worse, better = (path, other) if path.model_score < other.model_score else (other, path)
            better.model_score += math.log1p(math.exp(worse.model_score - better.model_score))
            paths[path.token_ids] = better
