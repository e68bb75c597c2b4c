import importlib.util

import pytest

from semlat import Rescorer, SemlatError, count_errors

MODEL = "distilbert/distilgpt2"
HYPOTHESES = [
    text.split()
    for text in ("the cat sat", "the cat sat down", "the cap sat", "i see", "the cat sat", "")
]


@pytest.fixture(scope="module")
def neural(require_dependency):
    require_dependency(importlib.util.find_spec("transformers"), "install the `neural` extra")
    return importlib.import_module("semlat.lm.neural")


@pytest.fixture(scope="module")
def scorer(neural):
    return neural.NeuralScorer(MODEL)


def score_separately(neural, name, prompt, texts):
    tokenizer = neural.transformers.AutoTokenizer.from_pretrained(name)
    model = neural.transformers.AutoModelForCausalLM.from_pretrained(name).eval()
    prompt_ids = [tokenizer.bos_token_id, *tokenizer.encode(prompt)]
    for text in texts:
        ids = neural.torch.tensor([prompt_ids + tokenizer.encode(text)])
        logprobs = model(ids).logits[0].detach().log_softmax(1)
        yield sum(
            float(logprobs[index - 1, ids[0, index]])
            for index in range(len(prompt_ids), ids.shape[1])
        )


SENTENCES = [
    " The cat sat.",
    " The cat sat down.",
    " The cap sat.",
    " I see.",
    " The cat sat.",
    " .",
]


def test_score_paths_matches_separate_scoring(neural, scorer):
    expected = score_separately(neural, MODEL, "We had a pet. It purred.", SENTENCES)
    assert scorer._max_tree_tokens > 0
    assert scorer.score_paths(HYPOTHESES, "WE HAD A PET\nit purred") == pytest.approx(
        list(expected), rel=1e-4
    )


def test_score_paths_is_exact_without_tree_attention(neural, tmp_path):
    config = neural.transformers.BloomConfig(
        vocab_size=50257, hidden_size=16, n_layer=2, n_head=2, initializer_range=0.5
    )
    neural.transformers.BloomForCausalLM(config).save_pretrained(tmp_path)
    neural.transformers.AutoTokenizer.from_pretrained(MODEL).save_pretrained(tmp_path)
    expected = score_separately(neural, tmp_path, "Hello.", SENTENCES)
    assert neural.NeuralScorer(str(tmp_path)).score_paths(HYPOTHESES, "hello") == pytest.approx(
        list(expected), rel=1e-4
    )


def test_neural_scorer_lowers_wer_on_demo(scorer, demo_lattices, demo_references):
    before, after = (
        count_errors(
            demo_references,
            {
                result.id: result.text.split()
                for result in Rescorer(semantic=False, sources=sources).rescore(demo_lattices)
            },
        )
        for sources in ([], [scorer])
    )
    assert after.wer < before.wer


def test_neural_scorer_rejects_directory_without_model(neural, tmp_path):
    with pytest.raises(SemlatError, match="causal language model"):
        neural.NeuralScorer(str(tmp_path))


@pytest.mark.parametrize("window_size", [6, 14])
def test_score_paths_is_exact_with_local_attention(neural, tmp_path, window_size):
    config = neural.transformers.GPTNeoConfig(
        hidden_size=16,
        num_layers=2,
        num_heads=2,
        attention_types=[[["global", "local"], 1]],
        window_size=window_size,
        initializer_range=0.5,
    )
    neural.torch.manual_seed(0)
    neural.transformers.GPTNeoForCausalLM(config).save_pretrained(tmp_path)
    neural.transformers.AutoTokenizer.from_pretrained(MODEL).save_pretrained(tmp_path)
    expected = score_separately(neural, tmp_path, "We had a pet. It purred.", SENTENCES)
    scores = neural.NeuralScorer(str(tmp_path)).score_paths(HYPOTHESES, "we had a pet\nit purred")
    assert scores == pytest.approx(list(expected), rel=1e-4)


@pytest.mark.parametrize(
    ("model_type", "kind"),
    [("roberta", "masked"), ("bert", "masked"), ("distilbert", "masked"), ("bart", "encoder-")],
)
def test_neural_scorer_refuses_non_causal_model_by_name(neural, tmp_path, model_type, kind):
    neural.transformers.AutoConfig.for_model(model_type).save_pretrained(tmp_path)
    with pytest.raises(SemlatError, match=rf"is an? {kind}.*\({model_type}\)"):
        neural.NeuralScorer(str(tmp_path))
