"""Whisper's decoder, run so that an utterance's hypotheses share its cross-attention keys."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from semlat.frontends.pretrained import torch

KeysAndValues = list[tuple[Any, Any]]
"""For each layer, two tensors by row, head, position and feature."""


class DecoderOutput(NamedTuple):
    states: Any
    """By row, new position and feature."""
    cache: KeysAndValues
    """Of self-attention, up to and including the new positions."""
    attention: Any
    """At the last position, by row, alignment head and encoder frame."""


class WhisperDecoder:
    """The layers of a `WhisperForConditionalGeneration`.

    transformers copies the cross-attention cache for each hypothesis and at each step, which takes
    most of its beam search's time and memory.
    """

    def __init__(self, model: Any) -> None:
        self._decoder = model.model.decoder
        self._output_layer = model.proj_out
        layer_count = len(self._decoder.layers)
        self._head_count = model.config.decoder_attention_heads
        heads = getattr(model.generation_config, "alignment_heads", None) or ()
        # A distilled model may list the heads of its teacher.
        if not heads or max(layer for layer, _ in heads) >= layer_count:
            layers = range(layer_count // 2, layer_count)
            heads = [(layer, head) for layer in layers for head in range(self._head_count)]
        self._alignment_heads = [
            [head for layer, head in heads if layer == index] for index in range(layer_count)
        ]

    def project_encoder_states(self, states: Any) -> KeysAndValues:
        """Return the cross-attention inputs for one utterance's states, by frame and feature."""
        return [self._project(layer.encoder_attn, states[None]) for layer in self._decoder.layers]

    def compute_logprobs(self, states: Any) -> Any:
        return self._output_layer(states).log_softmax(-1)

    def run(
        self,
        token_ids: Any,
        sources: Sequence[KeysAndValues],
        row_counts: Sequence[int],
        cache: KeysAndValues | None = None,
    ) -> DecoderOutput:
        """Decode `token_ids`, by row and position. With a `cache`, there is one new position.

        Each of `sources` is the encoder output for its `row_counts` consecutive rows.
        """
        decoder = self._decoder
        offset = cache[0][0].shape[2] if cache else 0
        positions = decoder.embed_positions.weight[offset : offset + token_ids.shape[1]]
        states = decoder.embed_tokens(token_ids) + positions
        new_cache = []
        attention = []
        for index, layer in enumerate(decoder.layers):
            inputs = layer.self_attn_layer_norm(states)
            keys, values = self._project(layer.self_attn, inputs)
            if cache:
                keys = torch.cat([cache[index][0], keys], dim=2)
                values = torch.cat([cache[index][1], values], dim=2)
            new_cache.append((keys, values))
            context = torch.nn.functional.scaled_dot_product_attention(
                self._split_heads(layer.self_attn.q_proj(inputs)), keys, values, is_causal=not cache
            )
            states = states + layer.self_attn.out_proj(context.transpose(1, 2).flatten(2))

            queries = layer.encoder_attn.q_proj(layer.encoder_attn_layer_norm(states))
            groups = (queries * layer.encoder_attn.scaling).split(list(row_counts))
            outputs = [self._attend(x, y, index) for x, y in zip(groups, sources, strict=True)]
            context, weights = map(torch.cat, zip(*outputs, strict=True))
            attention.append(weights)
            states = states + layer.encoder_attn.out_proj(context)
            states = states + layer.fc2(
                layer.activation_fn(layer.fc1(layer.final_layer_norm(states)))
            )
        return DecoderOutput(decoder.layer_norm(states), new_cache, torch.cat(attention, dim=1))

    def _attend(self, queries: Any, source: KeysAndValues, layer_index: int) -> tuple[Any, Any]:
        """Treat all rows of one utterance as one sequence of queries."""
        keys, values = source[layer_index]
        flat_queries = self._split_heads(queries.flatten(0, 1)[None])
        weights = (flat_queries @ keys.transpose(2, 3)).softmax(-1)
        context = (weights @ values).transpose(1, 2).reshape(queries.shape)
        last_weights = weights[0].unflatten(1, queries.shape[:2])[:, :, -1]
        return context, last_weights[self._alignment_heads[layer_index]].transpose(0, 1)

    def _project(self, attention: Any, states: Any) -> tuple[Any, Any]:
        keys = self._split_heads(attention.k_proj(states)).contiguous()
        return keys, self._split_heads(attention.v_proj(states)).contiguous()

    def _split_heads(self, states: Any) -> Any:
        return states.unflatten(2, (self._head_count, -1)).transpose(1, 2)
