"""Any causal language model from transformers, as a scorer of whole hypotheses."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from semlat.defaults import DEFAULT_HISTORY_TOKENS
from semlat.errors import InputError, SemlatError
from semlat.lattice.symbols import is_special_symbol

try:
    import torch
    import transformers
except ImportError:
    raise SemlatError(
        "a neural LM needs torch and transformers: install semlat's `neural` extra"
    ) from None

_MAX_TOKENS_PER_PASS = 768
_WINDOW_KEYS = ("sliding_window", "window_size", "attention_window_size", "attention_chunk_size")
"""Local attention counts indices in the input, so a tree must fit in one window."""
_PROBE_TEXTS = ("one two three four", "one two five six", "seven eight")


class NeuralScorer:
    """A path scorer: each hypothesis's log probability, after the end of the document so far.

    Hypotheses share most of their words, so they are scored as one prefix tree, in which a
    token attends only to its ancestors. The scores are those of scoring each alone.

    Args:
        name: A Hugging Face model name or directory.
        history_tokens: The maximum number of tokens of the preceding utterances to condition on.
        device: A torch device. The default is CUDA if it is available.

    Raises:
        SemlatError: If the model cannot be loaded, or is not causal.
    """

    column = "neural"
    weight = 0.6

    def __init__(
        self, name: str, history_tokens: int = DEFAULT_HISTORY_TOKENS, device: str | None = None
    ) -> None:
        self._device = device or ("cuda" if torch.cuda.is_available() else "cpu")
        self._history_tokens = history_tokens
        try:
            # Neither a model's own code nor pickled weights may run.
            config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
            _check_causal(config, name)
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(
                name, trust_remote_code=False
            )
            model = transformers.AutoModelForCausalLM.from_pretrained(
                name, trust_remote_code=False, use_safetensors=True
            )
        except (OSError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise SemlatError(f"cannot load {name} as a causal language model: {cause}") from None
        self._model = model.to(self._device).eval()
        if self._device == "cpu":
            self._model.float()
        self._max_tokens = getattr(model.config, "max_position_embeddings", None) or math.inf
        boundary_tokens = (self._tokenizer.bos_token_id, self._tokenizer.eos_token_id)
        if boundary_tokens == (None, None):
            raise SemlatError(f"{name} has no token to start a text with; is it a causal model?")
        self._start_token: int = next(token for token in boundary_tokens if token is not None)
        text_config = model.config.get_text_config()
        window = min(getattr(text_config, key, None) or math.inf for key in _WINDOW_KEYS)
        self._max_tree_tokens = (
            min(_MAX_TOKENS_PER_PASS, self._max_tokens, window)
            if self._supports_tree_attention()
            else 0
        )

    def score_paths(self, hypotheses: Sequence[Sequence[str]], history: str) -> list[float]:
        history = " ".join(map(_format_sentence, map(str.split, history.splitlines())))
        separator = " " if history and self._history_tokens else ""
        sequences = [self._encode(separator + _format_sentence(words)) for words in hypotheses]
        history_capacity = self._max_tokens - 1 - max(map(len, sequences))
        if history_capacity < 0:
            raise InputError(
                f"a hypothesis is longer than the neural LM's {self._max_tokens} tokens"
            )
        history_ids = self._encode(history)
        prompt = (
            self._start_token,
            *history_ids[
                max(len(history_ids) - int(min(self._history_tokens, history_capacity)), 0) :
            ],
        )
        scores: dict[tuple[int, ...], float] = {}
        for group in self._group_sequences(sorted(set(sequences)), len(prompt)):
            scores.update(zip(group, self._score_tree(prompt, group), strict=True))
        return [scores[sequence] for sequence in sequences]

    def _encode(self, text: str) -> tuple[int, ...]:
        return tuple(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def _group_sequences(
        self, sorted_sequences: list[tuple[int, ...]], prompt_length: int
    ) -> Iterator[list[tuple[int, ...]]]:
        """Yield runs of sequences whose prefix tree fits in one pass."""
        group = [sorted_sequences[0]]
        size = prompt_length + len(sorted_sequences[0])
        for previous, sequence in itertools.pairwise(sorted_sequences):
            common_prefix = itertools.takewhile(bool, map(int.__eq__, previous, sequence))
            size += len(sequence) - len(list(common_prefix))
            if size > self._max_tree_tokens:
                yield group
                group = []
                size = prompt_length + len(sequence)
            group.append(sequence)
        yield group

    def _score_tree(self, prompt: tuple[int, ...], sequences: list[tuple[int, ...]]) -> list[float]:
        tokens = list(prompt)
        parents = list(range(-1, len(prompt) - 1))
        children: dict[tuple[int, int], int] = {}
        predictors = []  # for each token of each sequence, the node that predicts it
        for sequence in sequences:
            node = len(prompt) - 1
            predictors.append(node)
            for token in sequence[:-1]:
                if (node, token) not in children:
                    children[node, token] = len(tokens)
                    tokens.append(token)
                    parents.append(node)
                node = children[node, token]
                predictors.append(node)

        inputs = {"input_ids": torch.tensor([tokens])}
        if len(sequences) > 1:
            attends_to = torch.eye(len(tokens), dtype=torch.bool)
            for node in range(1, len(tokens)):
                attends_to[node] |= attends_to[parents[node]]
            mask = torch.zeros(attends_to.shape, dtype=self._model.dtype)
            mask.masked_fill_(~attends_to, torch.finfo(mask.dtype).min)
            inputs |= {
                "attention_mask": mask[None, None],
                "position_ids": attends_to.sum(1)[None] - 1,
            }
        with torch.inference_mode():
            device_inputs = {name: value.to(self._device) for name, value in inputs.items()}
            logits = self._model(**device_inputs, use_cache=False).logits[0].float()
            target_tokens = [token for sequence in sequences for token in sequence]
            logprobs = logits[predictors, target_tokens] - logits.logsumexp(1)[predictors]
        return [
            float(part.sum()) for part in logprobs.split([len(sequence) for sequence in sequences])
        ]

    def _supports_tree_attention(self) -> bool:
        """Whether the model honours masks and positions, which some architectures ignore."""
        prompt = (self._start_token,)
        probes = [self._encode(text) for text in _PROBE_TEXTS]
        separate_scores = [self._score_tree(prompt, [probe])[0] for probe in probes]
        try:
            tree_scores = self._score_tree(prompt, probes)
        except (RuntimeError, TypeError, ValueError, IndexError):
            return False
        tolerance = max(1e-4, 10 * torch.finfo(self._model.dtype).eps)
        return all(
            math.isclose(*pair, rel_tol=tolerance)
            for pair in zip(separate_scores, tree_scores, strict=True)
        )


def _check_causal(config: Any, name: str) -> None:
    """Reject masked and encoder-decoder models, which transformers would load as causal."""
    if getattr(config, "is_encoder_decoder", False):
        kind = "an encoder-decoder model"
    elif type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not (
        getattr(config, "is_decoder", False) or getattr(config, "causal", False)
    ):
        kind = "a masked language model"
    else:
        return
    raise SemlatError(f"{name} is {kind} ({config.model_type}); name a causal one, such as GPT-2")


def _format_sentence(words: Sequence[str]) -> str:
    """Add capitals and a full stop, since text models seldom see single-case text."""
    text = " ".join(word for word in words if not is_special_symbol(word))
    if text.isupper() or text.islower():
        text = " ".join(
            word.capitalize() if index == 0 or word.partition("'")[0] == "i" else word
            for index, word in enumerate(text.lower().split())
        )
    return text if text.endswith((".", "?", "!")) else f"{text}."
