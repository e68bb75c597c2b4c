"""Real tokenizers, and transformers models with tiny random weights."""

import functools
import importlib.util
import json
import pickle

import numpy as np
import pytest

from ctc_frames import LETTERS
from semlat import CtcRecogniser, Grammar, GrammarTokenScorer, Result, Speller, Transcriber, load_lm
from semlat.lattice import from_hypotheses
from semlat.lattice.pieces import join_pieces
from semlat.lattice.segmentation import join_words
from semlat.lattice.symbols import strip_punctuation
from semlat.tokens.language import load_default_lm

WHISPER = "openai/whisper-tiny"
PARAKEET_TDT = "nvidia/parakeet-tdt-0.6b-v3"
PARAKEET_CTC = "nvidia/parakeet-ctc-0.6b"
WAV2VEC2 = "facebook/wav2vec2-base-960h"

ENGLISH = ["Turn off the kitchen light.", "Yes, ring Lloyd McAllister's office!"]
EUROPEAN = [*ENGLISH, "¿Dónde está Íñigo?", "Die Straße in Łódź."]
EUROPEAN += ["Выключи свет, Жанна.", "Is the Wi-Fi on?"]
SENTENCES = {
    WHISPER: [*EUROPEAN, "Set it to 21.5, please.", "关掉卧室的灯。"],
    PARAKEET_TDT: EUROPEAN,
    WAV2VEC2: ["TURN OFF THE KITCHEN LIGHT", "RING LLOYD MCALLISTER'S OFFICE"],
}
CASES = [(name, sentence) for name, sentences in SENTENCES.items() for sentence in sentences]


@pytest.fixture(autouse=True)
def require_transformers(require_dependency):
    require_dependency(
        importlib.util.find_spec("transformers"), "the `neural` extra is not installed"
    )


@functools.cache
def load_tokenizer(name):
    """Return a model's speller, and a function from text to the ids that the model would emit."""
    import huggingface_hub
    import transformers

    path = huggingface_hub.hf_hub_download(
        name, "vocab.json" if name == WAV2VEC2 else "tokenizer.json"
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    prefix = " " * (name == WHISPER)
    return Speller.read(path), lambda text: tokenizer.encode(
        prefix + text, add_special_tokens=False
    )


def build_emissions(speller, ids):
    emissions = np.zeros((2 * len(ids), len(speller.tokens)), np.float32)
    emissions[range(0, len(emissions), 2), ids] = 30
    emissions[1::2, speller.blank] = 30
    return emissions


def remove_chinese_spaces(text):
    return join_words(text.split())


@pytest.mark.parametrize(("name", "sentence"), CASES)
def test_transcriber_decodes_real_tokens(name, sentence):
    speller, encode = load_tokenizer(name)
    lattice = Transcriber(speller, None)(build_emissions(speller, encode(sentence)))
    assert remove_chinese_spaces(Result.from_best_path(lattice).text) == sentence


@pytest.mark.parametrize(("name", "sentence"), CASES)
def test_join_pieces_decodes_real_tokens(name, sentence):
    speller, encode = load_tokenizer(name)
    tokens = from_hypotheses("u", [[speller.tokens[id] for id in encode(sentence)]], {})
    words = Result.from_best_path(join_pieces(tokens, 1000, speller.notation)).text
    assert remove_chinese_spaces(words).replace(" 。", "。") == sentence


@pytest.mark.parametrize(("name", "sentence"), CASES)
def test_grammar_in_lower_case_accepts_real_tokens(grammar, name, sentence):
    speller, encode = load_tokenizer(name)
    phrase = " ".join(word.strip(".,!?¿。") for word in sentence.lower().split())
    phrases = grammar(f"{phrase}\nturn on the kitchen light\n", "phrases.txt")
    result = CtcRecogniser(phrases, speller)(build_emissions(speller, encode(sentence)))
    assert (result.text.lower(), result.understanding.in_grammar) == (phrase, True)


@pytest.mark.parametrize("name", SENTENCES)
def test_spell_includes_tokenizers_own_spelling(name):
    speller, encode = load_tokenizer(name)
    words = [word for word in load_lm().vocabulary[::200] if word.isalpha()]
    forms = map(str.upper, words) if name == WAV2VEC2 else [*words, *map(str.title, words)]
    missed = []
    for form in forms:
        ids = encode(form) + [speller.separator] * (name == WAV2VEC2)
        folded = speller.fold_emissions(build_emissions(speller, ids) - 30)
        if tuple(folded[::2].argmax(axis=1)) not in speller.spell(form):
            missed.append(form)
    assert len(words) > 300
    assert missed == []


@pytest.mark.parametrize(
    ("name", "is_english"),
    [(WAV2VEC2, True), (PARAKEET_CTC, True), (PARAKEET_TDT, False), (WHISPER, False)],
)
def test_load_default_lm_needs_english_tokens(name, is_english):
    assert (load_default_lm(load_tokenizer(name)[0]) is not None) == is_english


INDONESIAN_WORDS = (
    "tidak dengan untuk dalam mereka adalah sudah karena seperti bahwa "
    "harus hanya ketika sangat banyak tentang setelah menjadi sebuah kepada"
)


@pytest.mark.parametrize(
    "tokens",
    [[*LETTERS, "Ñ"], [*LETTERS, *(f"▁{word}" for word in INDONESIAN_WORDS.split())]],
    ids=["spanish-letters", "indonesian-pieces"],
)
def test_load_default_lm_omits_trigram_for_other_language(tokens):
    assert load_default_lm(Speller(tokens)) is None


def save_model(directory, model, feature_extractor):
    import transformers

    vocabulary_path = directory / "vocab.json"
    vocabulary_path.write_text(json.dumps({"<pad>": 0, "|": 1, "a": 2, "<unk>": 3}))
    for part in (model, feature_extractor, transformers.Wav2Vec2CTCTokenizer(str(vocabulary_path))):
        part.save_pretrained(directory)
    return str(directory)


def save_wav2vec2(directory, **settings):
    import transformers

    config = transformers.Wav2Vec2Config(
        vocab_size=4,
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=1,
        intermediate_size=8,
        conv_dim=(4,) * 7,
        **settings,
    )
    model = transformers.Wav2Vec2ForCTC(config)
    return save_model(directory, model, transformers.Wav2Vec2FeatureExtractor())


@pytest.mark.parametrize(("add_adapter", "expected"), [(False, 0.02), (True, 0.16)])
def test_transformers_model_measures_wav2vec2_frame_shift(tmp_path, add_adapter, expected):
    from semlat.frontends.transformer import TransformersModel

    model = TransformersModel(save_wav2vec2(tmp_path, add_adapter=add_adapter))
    assert model.frame_shift == pytest.approx(expected)


def test_transformers_model_measures_lasr_frame_shift(tmp_path):
    import transformers

    from semlat.frontends.transformer import TransformersModel

    encoder = {"hidden_size": 16, "num_hidden_layers": 1, "intermediate_size": 8}
    network = transformers.LasrForCTC(
        transformers.LasrCTCConfig(vocab_size=4, encoder_config=encoder)
    )
    model = TransformersModel(save_model(tmp_path, network, transformers.LasrFeatureExtractor()))
    assert model.frame_shift == pytest.approx(0.04)


def test_transformers_model_prefers_blank_token_id_to_padding(tmp_path):
    from semlat.frontends.transformer import TransformersModel

    model = TransformersModel(save_wav2vec2(tmp_path, pad_token_id=0, blank_token_id=3))
    assert Speller(model.tokens).blank == 3


def test_transformers_model_pickles(tmp_path):
    from semlat.frontends.transformer import TransformersModel

    model = TransformersModel(save_wav2vec2(tmp_path))
    samples = np.random.default_rng(0).normal(size=16_000)
    assert pickle.loads(pickle.dumps(model))(samples) == pytest.approx(model(samples))


@pytest.mark.parametrize(("name", "sentence"), CASES)
def test_grammar_scorer_accepts_model_tokens(name, sentence):
    speller, encode = load_tokenizer(name)
    words = [strip_punctuation(word).lower() for word in sentence.split()]
    scorer = GrammarTokenScorer(Grammar.from_phrases([" ".join(words), "stop"]), speller)
    state = scorer.get_start_state()
    for token_id in encode(sentence):
        scores = scorer.score_next_tokens(state)
        assert np.isfinite(scores[token_id])
        assert not np.isfinite(scores[encode("QUIZ")]).all()
        state = scorer.advance_state(state, token_id)
    assert np.isfinite(scorer.score_end(state))
    assert [x.word for x in scorer.find_words(encode(sentence))] == words
