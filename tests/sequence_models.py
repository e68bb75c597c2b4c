"""Tiny transducers and Whisper models with random weights, built without any download."""

import string

import numpy as np
import tokenizers
import torch
import transformers

SAMPLE_RATE = 16_000
TRANSDUCER_TOKENS = ("▁a", "▁b", "c")
WHISPER_TEXT_TOKENS = (
    *string.ascii_lowercase,
    *(f"Ġ{letter}" for letter in string.ascii_lowercase),
    ".",
    "Ġ",
)
WHISPER_SPECIAL_NAMES = (
    "endoftext startoftranscript en de translate transcribe startoflm startofprev nospeech "
    "notimestamps"
)
TIMESTAMP_COUNT = 51


def create_noise(seconds, seed=0):
    samples = np.random.default_rng(seed).normal(0, 0.1, round(seconds * SAMPLE_RATE))
    return (samples * np.sin(np.arange(len(samples)) * (seed + 1) / 900)).astype(np.float32)


def save_parakeet(directory, kind="TDT", tokens=TRANSDUCER_TOKENS, seed=0, **settings):
    """`kind` is "TDT", "RNNT" or "CTC"."""
    torch.manual_seed(seed)
    encoder = {
        "hidden_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "intermediate_size": 16,
        "subsampling_conv_channels": 4,
        "initializer_range": 0.4,
    }
    settings = {"vocab_size": len(tokens) + 1, "pad_token_id": len(tokens), **settings}
    if kind != "CTC":
        settings |= {"blank_token_id": settings["vocab_size"] - 1, "decoder_hidden_size": 12}
    config = getattr(transformers, f"Parakeet{kind}Config")(encoder_config=encoder, **settings)
    model = getattr(transformers, f"ParakeetFor{kind}")(config)
    if kind != "CTC":
        for module in (model.encoder_projector, model.decoder, model.joint):
            for parameter in module.parameters():
                torch.nn.init.normal_(parameter, std=0.4)
        model.generation_config.decoder_start_token_id = config.blank_token_id
        output_count = model.joint.head.out_features
        model.generation_config.suppress_tokens = list(range(config.vocab_size, output_count))
    vocabulary = {token: index for index, token in enumerate([*tokens, "<blank>"])}
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    )
    for part in (model, transformers.ParakeetFeatureExtractor(), tokenizer):
        part.save_pretrained(directory)
    return str(directory)


def save_whisper(directory, seed=0, adjust=lambda model, ids: None):
    """The window is 30 s, as in the real models. `adjust` may change the weights."""
    torch.manual_seed(seed)
    special_tokens = [f"<|{name}|>" for name in WHISPER_SPECIAL_NAMES.split()]
    ids = {token: index for index, token in enumerate([*WHISPER_TEXT_TOKENS, *special_tokens])}
    end_id = ids["<|endoftext|>"]
    special_ids = {
        "bos_token_id": end_id,
        "eos_token_id": end_id,
        "pad_token_id": end_id,
        "decoder_start_token_id": ids["<|startoftranscript|>"],
    }
    config = transformers.WhisperConfig(
        vocab_size=len(ids) + TIMESTAMP_COUNT,
        d_model=16,
        encoder_layers=1,
        decoder_layers=2,
        encoder_attention_heads=1,
        decoder_attention_heads=2,
        encoder_ffn_dim=16,
        decoder_ffn_dim=16,
        max_target_positions=48,
        init_std=0.5,
        tie_word_embeddings=False,
        begin_suppress_tokens=None,
        **special_ids,
    )
    model = transformers.WhisperForConditionalGeneration(config)
    with torch.no_grad():
        model.proj_out.weight[end_id] *= 1.5
        adjust(model, ids)
    model.generation_config = transformers.GenerationConfig(
        is_multilingual=True,
        lang_to_id={token: ids[token] for token in ("<|en|>", "<|de|>")},
        task_to_id={name: ids[f"<|{name}|>"] for name in ("transcribe", "translate")},
        no_timestamps_token_id=ids["<|notimestamps|>"],
        prev_sot_token_id=ids["<|startofprev|>"],
        suppress_tokens=list(range(end_id + 1, ids["<|notimestamps|>"] + 1)),
        begin_suppress_tokens=[end_id],
        max_length=48,
        **special_ids,
    )
    tokenizer = transformers.WhisperTokenizer(vocab=ids, merges=[])
    tokenizer.add_tokens(special_tokens, special_tokens=True)
    for part in (model, transformers.WhisperFeatureExtractor(), tokenizer):
        part.save_pretrained(directory)
    return str(directory)


class TableScorer:
    """Random scores by the last two tokens. `silent_ids` score 0, and keep the state."""

    def __init__(self, token_count, silent_ids, seed=0, scale=1.0):
        generator = np.random.default_rng(seed)
        self.table = generator.normal(0, scale, (token_count,) * 3).astype(np.float32)
        self.table[:, :, silent_ids] = 0
        self.end_scores = generator.normal(0, scale, token_count)
        self.silent_ids = silent_ids

    def get_start_state(self):
        return (0, 0)

    def score_next_tokens(self, state):
        return self.table[state]

    def advance_state(self, state, token_id):
        return state if token_id in self.silent_ids else (state[1], token_id)

    def score_end(self, state):
        return float(self.end_scores[state[1]])


class FixedSequenceScorer:
    """Allows only `token_ids`."""

    def __init__(self, token_count, silent_ids, token_ids):
        self.token_ids = token_ids
        self.silent_ids = silent_ids
        self.table = np.full((len(token_ids) + 2, token_count), -np.inf, np.float32)
        self.table[:-1, silent_ids] = 0
        self.table[range(len(token_ids)), token_ids] = 0

    def get_start_state(self):
        return 0

    def score_next_tokens(self, state):
        return self.table[state]

    def advance_state(self, state, token_id):
        if self.table[state, token_id] < 0:
            return len(self.table) - 1
        return state + (token_id not in self.silent_ids)

    def score_end(self, state):
        return 0.0 if state == len(self.token_ids) else -np.inf


def score_sequence(scorer, token_ids):
    state = scorer.get_start_state()
    total = 0.0
    for token_id in token_ids:
        total += float(scorer.score_next_tokens(state)[token_id])
        state = scorer.advance_state(state, token_id)
    return total + scorer.score_end(state)
