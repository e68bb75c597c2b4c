import numpy as np
import pytest
import torch
import transformers

from semlat import Speller
from semlat.errors import SemlatError
from semlat.stepwise.hotwords import HotwordTokenScorer
from semlat.stepwise.logits_processor import ScorerLogitsProcessor
from sequence_models import (
    WHISPER_TEXT_TOKENS,
    FixedSequenceScorer,
    TableScorer,
    create_noise,
    save_whisper,
    score_sequence,
)

END = len(WHISPER_TEXT_TOKENS)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return save_whisper(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def tokenizer(directory):
    return transformers.AutoTokenizer.from_pretrained(directory)


@pytest.fixture(scope="module")
def shape(tokenizer):
    return len(tokenizer), list(range(END, len(tokenizer)))


@pytest.fixture(scope="module")
def generate(directory, device):
    model = transformers.WhisperForConditionalGeneration.from_pretrained(directory).to(device)
    batch = [create_noise(2, seed) for seed in range(2)]
    inputs = transformers.WhisperFeatureExtractor()(
        batch, sampling_rate=16_000, return_tensors="pt"
    )

    def generate_text_tokens(processor, prompt=None, **options):
        if prompt:
            options["prompt_ids"] = torch.tensor(prompt, device=device)
        features = inputs.input_features.to(device)
        rows = model.generate(features, logits_processor=[processor], language="en", **options)
        return [[token_id for token_id in row if token_id < END] for row in rows.tolist()]

    return generate_text_tokens


def build_forcing_scorer(shape, token_ids):
    scorer = FixedSequenceScorer(*shape, token_ids)
    scorer.table[range(len(token_ids)), token_ids] = 100
    scorer.score_end = lambda state: 100.0 if state == len(token_ids) else -np.inf
    return scorer


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_beams": 3},
        {"prompt": [END + 7, 30, 2, 3]},
        {"prompt": [END + 7, 9], "num_beams": 2},
    ],
    ids=["greedy", "beam", "prompt", "prompt-beam"],
)
def test_generate_follows_scorer_of_each_input(generate, tokenizer, shape, options):
    expected = [[30, 1, 2], [40, 5, 31, 8, 9]]
    processor = ScorerLogitsProcessor([build_forcing_scorer(shape, x) for x in expected], tokenizer)
    assert generate(processor, **options) == expected
    assert generate(processor) == expected


def test_generate_follows_scorer_between_timestamps(generate, tokenizer, shape):
    processor = ScorerLogitsProcessor(build_forcing_scorer(shape, [30, 1, 2]), tokenizer)
    options = {"return_timestamps": True, "force_unique_generate_call": True}
    assert generate(processor, **options) == [[30, 1, 2]] * 2


def test_greedy_generate_is_unchanged_by_empty_list(generate, tokenizer):
    scorer = HotwordTokenScorer([], Speller.from_tokenizer(tokenizer))
    expected = generate(lambda input_ids, scores: scores)
    assert generate(ScorerLogitsProcessor(scorer, tokenizer)) == expected


def sum_bonuses(processor, prompt, token_ids):
    scores = torch.zeros(1, END + 61)
    return sum(
        float(processor(torch.tensor([prompt + token_ids[:index]]), scores)[0, token_id])
        for index, token_id in enumerate(token_ids)
    )


def test_processor_adds_scorer_total_without_prompt_or_timestamps(tokenizer, shape):
    scorer = TableScorer(*shape)
    processor = ScorerLogitsProcessor(scorer, tokenizer)
    for prompt in ([END + 1], [END + 7, 4, 5, END + 1]):
        total = sum_bonuses(processor, prompt, [END + 10, 3, 30, END + 40, END + 40, 6, END])
        assert total == pytest.approx(score_sequence(scorer, [3, 30, 6]), abs=1e-5)


def test_processor_gives_loop_no_bonus(tokenizer, shape):
    scorer = TableScorer(*shape, scale=0.0)
    scorer.table[:, :, :END] = 1
    assert sum_bonuses(ScorerLogitsProcessor(scorer, tokenizer), [END + 1], [30, 2, 3] * 9) == 6


def test_processor_rejects_scorer_for_other_tokens(tokenizer):
    with pytest.raises(SemlatError, match="scorer has 5 tokens and the tokenizer has 64"):
        ScorerLogitsProcessor(TableScorer(5, [4]), tokenizer)


def test_processor_lets_no_bonus_postpone_end(tokenizer, shape):
    scorer = TableScorer(*shape, scale=0.0)
    scorer.table[:, :, 7] = 30
    scores = torch.full((1, END + 61), -10.0)
    scores[0, END] = 0
    output = ScorerLogitsProcessor(scorer, tokenizer)(torch.tensor([[END + 1]]), scores)
    assert output.argmax() == END
