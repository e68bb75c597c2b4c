import itertools
import random
import string

import pytest

import semlat
from ctc_frames import LETTERS, build_text_frames
from semlat.recognition.token_overlays import SHORTLIST_SIZE

GRAMMAR = """public <s> = <call> | <dial> | <note>;
<call> = call <name> {who} [and <name> {also}];
<dial> = dial <builtin:number?max=99> {number};
<note> = note <builtin:text> {note};"""


def generate_names(count):
    generator = random.Random(0)
    words = ["".join(generator.choices(string.ascii_lowercase, k=5)) for _ in range(count)]
    return [" ".join(generator.sample(words, 2)) for _ in range(count)]


@pytest.mark.parametrize("name_count", [SHORTLIST_SIZE, 10 * SHORTLIST_SIZE])
def test_overlay_gives_results_of_whole_compilation(name_count):
    names = generate_names(name_count)
    grammar = semlat.Grammar.from_string(GRAMMAR, lists={"name": ["old"]}).with_list("name", names)
    speller = semlat.Speller(LETTERS)
    overlay = semlat.CtcRecogniser(grammar, speller)
    whole = semlat.CtcRecogniser(grammar, speller, search="finite-state")
    texts = [f"call {names[-1]}", f"call {names[3]} and {names[7]}", f"call {names[9][:-1]}"]
    accepted_count = 0
    for text, target in itertools.product(
        [*texts, "call old", "dial forty two", "note it down"], [None, "call", "s[number=42]"]
    ):
        frames = build_text_frames(text)
        expected, actual = (each.with_target(target)(frames) for each in (whole, overlay))
        assert (actual.text, actual.meaning) == (expected.text, expected.meaning)
        if expected.in_grammar:
            assert actual.confidence == pytest.approx(expected.confidence, abs=0.01)
            accepted_count += 1
    assert accepted_count >= 7


def test_frame_stream_predicts_all_phrases_of_long_list():
    names = generate_names(2 * SHORTLIST_SIZE)
    grammar = semlat.Grammar.from_string(GRAMMAR, lists={"name": names})
    stream = semlat.FrameStream(semlat.CtcRecogniser(grammar, semlat.Speller(LETTERS)))
    stream.feed(build_text_frames(f"call {names[-1]} "))
    assert stream.partial == ["CALL", *names[-1].upper().split()]


def test_recogniser_names_unspellable_phrase_of_long_list(caplog):
    names = [*generate_names(2 * SHORTLIST_SIZE), "ann Иванова"]
    grammar = semlat.Grammar.from_string(GRAMMAR, lists={"name": names})
    semlat.CtcRecogniser(grammar, semlat.Speller(LETTERS))
    assert caplog.messages == ["the model cannot give 1 of the grammar's words: иванова"]
