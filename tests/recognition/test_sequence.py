"""Transducers and Whisper under a grammar, through `Decoder`."""

import importlib.util
import math
import pickle

import numpy as np
import pytest

import semlat
from semlat.frontends.sequence import Encoding, Hypothesis, SearchOptions, SequenceModel

SAMPLE_RATE = 16_000
LIGHTS = semlat.Grammar.from_string(
    """
    Command[state=?s, room=?r] -> 'turn' State[v=?s] 'the' Room[v=?r] 'light'
    State[v=on] -> 'on'
    State[v=off] -> 'off'
    Room[v=$words] -> 'kitchen' | 'hall' | 'bedroom'
    """
)


class ScriptedModel(SequenceModel):
    """Knows the log probabilities of a few texts. A search sees those within its beam."""

    sample_rate = SAMPLE_RATE
    speller = semlat.Speller(["<blk>", "\u2581the", *(f"<0x{x:02X}>" for x in range(256))])
    batch_size = 4
    hotword_scale = 1.0
    search_options = SearchOptions(beam=5.0)

    def __init__(self, scores, no_speech_probability=0.0):
        self.scores = {tuple(2 + x for x in text.encode()): y for text, y in scores.items()}
        self.no_speech_probability = no_speech_probability

    def encode(self, batch):
        return [Encoding(None, 1.0, self.no_speech_probability) for _ in batch]

    def search(self, encodings, scorers=None, options=None):
        beam = (options or self.search_options).beam
        return [self.rank_texts(scorer, beam) for scorer in scorers or [None] * len(encodings)]

    def rank_texts(self, scorer, beam):
        hypotheses = []
        for token_ids, score in self.scores.items():
            bonus = 0.0
            if scorer:
                state = scorer.get_start_state()
                for token_id in token_ids:
                    bonus += float(scorer.score_next_tokens(state)[token_id])
                    state = scorer.advance_state(state, token_id)
                bonus += scorer.score_end(state)
            times = (np.arange(len(token_ids))[:, None] + [0, 1]) / 100
            logprobs = np.full(len(token_ids), -0.05)
            hypotheses.append(Hypothesis(token_ids, times, logprobs, score, bonus))
        floor = max(x.total for x in hypotheses) - beam
        return sorted((x for x in hypotheses if x.total > floor), key=lambda x: -x.total)

    def score_tokens(self, encoding, token_ids):
        return self.scores.get(tuple(token_ids), -100.0)


def decode(scores, grammar=LIGHTS, target=None, no_speech_probability=0.0, **options):
    model = ScriptedModel(scores, no_speech_probability)
    decoder = pickle.loads(pickle.dumps(semlat.Decoder(model, grammar=grammar, **options)))
    samples = np.random.default_rng(0).normal(0, 0.1, SAMPLE_RATE)
    (result,) = decoder.decode_samples(samples, SAMPLE_RATE, target=target)
    return result


def test_sequence_grammar_keeps_case_and_punctuation_of_accepted_sentence():
    result = decode({"Turn off the Hall light.": -1.0, "Turn off the hall light!": -1.1})
    assert result.text == "Turn off the Hall light."
    assert result.understanding.meaning == {"state": "off", "room": "hall"}
    assert result.understanding.confidence > 0.95
    assert (result.words[1].start, result.words[1].end) == pytest.approx((0.05, 0.08))


def test_sequence_grammar_skips_fillers_and_carrier_phrases():
    result = decode({"Um, could you turn on the hall light, please?": -1.0})
    assert result.understanding.meaning == {"state": "on", "room": "hall"}


def test_sequence_grammar_corrects_mishearing():
    result = decode({"Turn on the haul light.": -1.0, "Turn on the hall light.": -6.5})
    assert result.text == "Turn on the hall light."
    assert result.understanding.differences[0]["hypothesis"] == "haul"


@pytest.mark.parametrize(
    ("scores", "reason"),
    [
        ({"Don't turn on the hall light.": -1, "Turn on the hall light.": -1.1}, "negation"),
        ({"Turn on the hall light.": -1, "Turn off the hall light.": -1}, "ambiguous"),
        ({"Turn on the garage light.": -1, "Turn on the kitchen light.": -12}, "other words"),
        ({"What time is it?": -1}, "no sentence"),
        ({"": -1, "Turn on the hall light.": -2}, "no speech"),
        ({"...": -1, "Turn on the hall light.": -2}, "no speech"),
    ],
)
def test_sequence_grammar_rejects_what_was_not_said(scores, reason):
    result = decode(scores)
    assert (result.understanding.in_grammar, result.understanding.reason) == (False, reason)
    assert result.text == next(iter(scores))


def test_sequence_grammar_rejects_opposite_that_grammar_lacks():
    grammar = semlat.Grammar.from_phrases(["lights on"])
    understanding = decode({"Lights off.": -1, "Lights on.": -1.1}, grammar).understanding
    assert (understanding.reason, understanding.suggestions) == ("opposite", ["Lights on"])


def test_sequence_grammar_doubts_sentence_beside_negated_alternative():
    scores = {"Turn on the hall light.": -1, "Don't turn on the hall light.": -2}
    expected = 1 / (1 + math.exp(-1))
    assert decode(scores).understanding.confidence == pytest.approx(expected, abs=0.01)


def test_sequence_grammar_rejects_sentence_that_model_takes_for_no_speech():
    result = decode({"Turn on the hall light.": -1}, no_speech_probability=0.8)
    assert (result.understanding.in_grammar, result.understanding.reason) == (False, "unclear")


def test_sequence_grammar_rejects_short_reply_that_explains_audio_poorly():
    grammar = semlat.Grammar.from_phrases(["okay", "no"])
    assert decode({"Okay.": -0.7}, grammar).understanding.confidence > 0.9
    assert decode({"Okay.": -4.0}, grammar).understanding.reason == "unclear"


def test_sequence_grammar_rejects_digital_silence():
    decoder = semlat.Decoder(ScriptedModel({"Turn on the hall light.": -1}), grammar=LIGHTS)
    (result,) = decoder.decode_samples(np.zeros(SAMPLE_RATE), SAMPLE_RATE)
    assert (result.text, result.understanding.reason) == ("", "no speech")


def test_sequence_grammar_measures_each_span_alone():
    scores = {"Tern on the haul light.": -1.0, "Turn on the hall light.": -14.0}
    without_parts = decode(scores).understanding.confidence
    scores |= {"Turn on the haul light.": -7.0, "Tern on the hall light.": -7.0}
    assert decode(scores).understanding.confidence > without_parts


def test_sequence_grammar_target_does_not_replace_what_was_said():
    scores = {"Turn on the hall light.": -1, "Turn on the kitchen light.": -9}
    assert decode(scores, target="Room[v=hall]").understanding.in_grammar
    assert not decode(scores, target="Room[v=kitchen]").understanding.in_grammar


def test_sequence_grammar_weights_do_not_veto_what_was_heard():
    grammar = semlat.Grammar.from_string("S -> 'lights' 'on' [0.999] | 'lights' 'off' [0.001]")
    result = decode({"Lights off.": -1, "Lights on.": -5}, grammar)
    assert (result.text, result.understanding.in_grammar) == ("Lights off.", True)


def test_sequence_grammar_respells_words_and_keeps_free_text():
    grammar = semlat.Grammar.from_string("S[name=?n] -> 'wifi' N[v=?n]\nN[v=$words] -> '<any>'")
    result = decode({"Wi-Fi McAllister.": -1}, grammar)
    assert result.understanding.meaning == {"name": "McAllister"}


def test_sequence_grammar_keeps_written_form_beside_mishearing():
    grammar = semlat.Grammar.from_string(
        "#JSGF V1.0; grammar g; public <s> = send <builtin:currency> to the hall;"
    )
    scores = {"Send $12.50 to the haul.": -1, "Send $12.50 to the hall.": -6.5}
    assert decode(scores, grammar).text == "Send $12.50 to the hall."


@pytest.mark.parametrize("hotwords", [None, ["Nguyen"]])
def test_sequence_soft_grammar_gives_its_bonus_once(hotwords):
    rescorer = semlat.Rescorer(semantic=False, hotwords=hotwords)
    options = {"soft": True, "bonus": 3.0, "rescorer": rescorer}
    text = "So turn on the hall light."
    assert decode({"So turn on the whole light.": 0, text: -14}, **options).text == text
    assert decode({"So turn on the whole light.": 0, text: -16}, **options).text != text


def test_whisper_under_grammar_accepts_only_what_was_said(data, require_dependency):
    require_dependency(importlib.util.find_spec("transformers"), "no `neural` extra")
    from egs.coffee.corpus import GRAMMAR, build_off_menu_grammar, read_orders

    order = next(x for x in read_orders(data, "dev") if x.snr is None)
    decoder = semlat.Decoder("openai/whisper-tiny", GRAMMAR, language="en")
    (result,) = decoder.decode_samples(order.load_samples(), SAMPLE_RATE)
    assert result.understanding.meaning == order.slots
    decoder.grammar = build_off_menu_grammar(order)
    (rejected,) = decoder.decode_samples(order.load_samples(), SAMPLE_RATE)
    assert not rejected.understanding.in_grammar
    assert order.slots["coffeeDrink"] in rejected.text.lower()
