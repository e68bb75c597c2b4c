"""Sharing the public objects between threads and processes."""

import itertools
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import semlat
from ctc_frames import LETTERS, build_text_frames
from semlat.lattice import from_hypotheses

COLOURS = ["red", "green", "blue", "amber", "violet"]
SENTENCES = [f"paint {a} and {b}" for a, b in itertools.product(COLOURS, repeat=2)] + ["not red"]
RULES = f"public <s> = paint <c> {{first}} and <c> {{second}}; <c> = {' | '.join(COLOURS)};"


class IndexedModel:
    """Outputs the sentence whose index is encoded in the number of samples."""

    tokens, sample_rate, frame_shift = LETTERS, 16_000, 0.02

    def __call__(self, samples):
        return build_text_frames(SENTENCES[len(samples) - 16_000])


def decode_sentence(decoder, index, target=None):
    samples = np.sin(np.arange(16_000 + index))
    (result,) = decoder.decode_samples(samples, 16_000, target=target)
    return result.text.lower(), result.understanding.meaning


@pytest.fixture
def frequent_thread_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.parametrize("search", [None, "chart", "finite-state"])
def test_decoder_gives_each_thread_its_own_result(grammar, search, frequent_thread_switches):
    rules = grammar(RULES, "g.gram") if search else None
    decoder = semlat.Decoder(IndexedModel(), rules, search=search or "auto")
    indices = [*range(len(SENTENCES))] * 12
    targets = ["s[first=red]" if search and index % 3 == 0 else None for index in indices]
    expected = [*map(decode_sentence, itertools.repeat(decoder), indices, targets)]
    with ThreadPoolExecutor(4) as pool:
        actual = [*pool.map(decode_sentence, itertools.repeat(decoder), indices, targets)]
    assert actual == expected
    assert [text for text, _ in actual] == [SENTENCES[index] for index in indices]


@pytest.mark.parametrize("has_grammar", [False, True])
def test_decoder_pickles_after_use(grammar, has_grammar):
    decoder = semlat.Decoder(IndexedModel(), grammar(RULES, "g.gram") if has_grammar else None)
    expected = decode_sentence(decoder, 7)
    assert decode_sentence(pickle.loads(pickle.dumps(decoder)), 7) == expected
    assert bool(expected[1]) == has_grammar


def test_pocketsphinx_decoder_pickles_after_use(grammar):
    decoder = semlat.Decoder(grammar=grammar(RULES, "g.gram"), threshold=0.7)
    decoder.decode_samples(np.zeros(8000), 16_000)
    (result,) = pickle.loads(pickle.dumps(decoder)).decode_samples(np.zeros(8000), 16_000)
    assert (result.understanding.reason, result.understanding.threshold) == ("no speech", 0.7)


def test_rescorer_pickles_with_grammar_and_targets(grammar):
    rescorer = semlat.Rescorer(grammar=grammar(RULES, "g.gram"), targets={"u": "s[first=blue]"})
    lattice = from_hypotheses(
        "u", ["paint red and red", "paint blue and red"], {"score": [0, -0.1]}
    )
    expected = rescorer(lattice).understanding
    assert pickle.loads(pickle.dumps(rescorer))(lattice).understanding == expected
    assert expected.meaning["first"] == "blue"
