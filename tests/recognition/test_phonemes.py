import itertools
import math

import numpy as np
import pytest

from phonemes import LEXICON, build_toy_channel, build_toy_lexicon, compute_alignment_score
from semlat import PhonemeRecogniser, Simulator, assess_grammar

GRAMMAR = """
S[act=?v, thing=?n] -> V[v=?v] 'a' N[n=?n]
V[v=$words] -> 'toss' | 'stock' | 'attack'
N[n=$words] -> 'cat' | 'cot' | 'sock' | 'task'
"""
SENTENCES = list(
    itertools.product(["toss", "stock", "attack"], ["a"], ["cat", "cot", "sock", "task"])
)


@pytest.mark.parametrize("search", ["chart", "finite-state"])
def test_phoneme_recogniser_finds_likeliest_sentence(grammar, search):
    channel, random = build_toy_channel(noise=0.45), np.random.default_rng(0)
    recogniser = PhonemeRecogniser(
        grammar(GRAMMAR), channel, build_toy_lexicon(), tolerance=math.inf, search=search
    )
    for sentence in SENTENCES[::2]:
        observed = channel.transmit(" ".join(LEXICON[word][0] for word in sentence), random)
        scores = {
            " ".join(words): max(compute_alignment_score(channel, " ".join(ways), observed) for ways in itertools.product(*map(LEXICON.get, words)))
            for words in SENTENCES
        }  # fmt: skip
        result = recogniser(observed)
        assert scores[result.text] == pytest.approx(max(scores.values()))
        assert result.total == pytest.approx(
            max(scores.values()) + math.log(channel.table[0, 0] / 12)
        )


def test_phoneme_recogniser_gives_meaning_and_times(grammar):
    result = PhonemeRecogniser(grammar(GRAMMAR), build_toy_channel(), build_toy_lexicon())(
        "s t o k a t s k", "u"
    )
    assert (result.id, result.text) == ("u", "stock a task")
    assert result.understanding.meaning == {"act": "stock", "thing": "task"}
    assert [word.end for word in result.words] == pytest.approx([0.32, 0.4, 0.64])


@pytest.mark.parametrize("observed", ["", "s s s s o o o o o o k k k k"])
def test_phoneme_recogniser_rejects_other_speech(grammar, observed):
    result = PhonemeRecogniser(grammar(GRAMMAR), build_toy_channel(noise=0.1), build_toy_lexicon())(
        observed
    )
    assert not result.understanding.in_grammar
    assert result.text == observed


def test_phoneme_recogniser_handles_recursion(grammar):
    nested = grammar("S -> 'toss' S 'cat' | 'sock'", "g.cfg")
    recogniser = PhonemeRecogniser(nested, build_toy_channel(), build_toy_lexicon())
    assert recogniser("t o s t o s o k k a t k a t").text == "toss toss sock cat cat"


def test_assess_grammar_finds_confusable_words(grammar):
    simulator = Simulator(
        build_toy_lexicon(), build_toy_channel(), frequencies=dict.fromkeys(LEXICON, 1)
    )
    found = assess_grammar(grammar(GRAMMAR.replace("'cot'", "'kat'")), [0, 0.4], 40, simulator)
    clean, noisy = found.trials
    assert 0 < clean.word_errors < noisy.word_errors
    assert clean.meaning_errors == clean.sentence_errors
    assert clean.rejected == 0
    worst = found.confusions[0]
    assert {worst.said, worst.heard} == {"cat", "kat"}
    assert worst.changes_meaning
    assert worst.times > 0.6 * worst.of


def test_assess_grammar_ignores_free_text(grammar):
    noting = grammar("%text Note\nS -> 'attack' Note | 'stock a task'")
    result = PhonemeRecogniser(
        noting, build_toy_channel(), build_toy_lexicon(), tolerance=math.inf
    )("a t a k s o s")
    assert result.text.replace("_", " ") == "attack s o s"
    assert result.understanding.in_grammar
    (trial,) = assess_grammar(noting, [0.05], 10).trials
    assert trial.word_errors == trial.meaning_errors == 0
