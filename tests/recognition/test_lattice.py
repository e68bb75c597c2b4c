import json

import numpy as np
import pytest
import soundfile

from reference_implementations import format_nbest_line
from semlat import Errors, Recogniser, Rescorer, SemlatError, read_lattices
from semlat.cli.demo import DEMO_FOLDER
from semlat.frontends.sphinx import SphinxRecogniser
from semlat.lattice import from_hypotheses

LIGHTS = (
    "#JSGF V1.0; grammar g; public <s> = turn (on | off) {state} the (kitchen | hall) {room} light;"
)


@pytest.fixture(params=["chart", "finite-state"])
def recognise(grammar, request):
    def result(*hypotheses, text=LIGHTS, **options):
        texts, scores = zip(*hypotheses, strict=True)
        lattice = from_hypotheses("u", [entry.split() for entry in texts], {"score": scores})
        recogniser = Recogniser(grammar(text, "g"), search=request.param, **options)
        return Rescorer(semantic=False, grammar=recogniser)(lattice)

    return result


def test_recogniser_accepts_close_sentence(recognise):
    result = recognise(("TURN ON THE WHOLE LIGHT", 0), ("TURN ON [noise] THE HALL LIGHT", -2))
    assert result.text == "TURN ON THE HALL LIGHT"
    assert result.understanding.meaning == {"state": "on", "room": "hall"}
    assert 0.5 < result.understanding.confidence < 1
    assert result.scores["grammar"] == pytest.approx(np.log(1 / 4))


@pytest.mark.parametrize(
    "hypotheses",
    [
        [("what a nice night", 0), ("turn on the hall light", -40)],
        [("turn on the hall heater", 0)],
        [("don't turn on the hall light", 0)],
        [("turn the hall light", 0)],  # on or off?
        [("turn on the light", 0)],  # which?
        [("turn on the hall", 0)],  # cut short
        [("", 0)],
    ],
)
def test_recogniser_rejects_other_speech_with_transcript(recognise, hypotheses):
    result = recognise(*hypotheses)
    assert (result.text, result.understanding.in_grammar) == (hypotheses[0][0], False)
    assert result.understanding.meaning == {}


def test_recogniser_inserts_no_negation_and_rejects_silence(recognise):
    assert not recognise(
        ("please do delete my files", 0), text="please do not delete my files"
    ).understanding.in_grammar
    assert not recognise(
        ("hello", 0), ("", -1), text="public <s> = [stop];"
    ).understanding.in_grammar


def test_rescore_accepts_sentence_that_lm_would_prune(cli, write_file):
    sentence = "many a ship had been wrecked on that reef before the tower was built"
    run = cli("rescore", DEMO_FOLDER / "talk-04.slf.gz", "--grammar", write_file("g.txt", sentence))
    assert (run.status, run.out) == (0, f"talk-04 {sentence}\n")


def test_recogniser_inserts_unambiguous_function_word(recognise):
    assert not recognise(("turn off hall light", 0)).understanding.in_grammar  # between two slots
    result = recognise(("turn off hall light", 0), text="turn off the hall light")
    assert (result.text, result.understanding.in_grammar) == ("turn off the hall light", True)
    assert result.scores["correction"] < 0


def test_recogniser_applies_requested_corrections(recognise):
    result = recognise(("um turn off the hall night", 0), errors=Errors(wrong=0.1, extra=0.1))
    assert (result.text, result.understanding.in_grammar) == ("turn off the hall light", True)


def test_soft_grammar_boosts_phrases_anywhere(recognise):
    phrases = "coral reef\nlagoon\n"
    result = recognise(
        ("we saw a choral brief today", 0),
        ("we saw a coral reef today", -3),
        text=phrases,
        soft=True,
    )
    assert result.text == "we saw a coral reef today"
    assert result.understanding.meaning == {"matches": [{"value": "coral reef"}]}
    assert not result.understanding.in_grammar
    assert (
        recognise(("a choral brief", 0), ("a coral reef", -5), text=phrases, soft=True).text
        == "a choral brief"
    )
    assert (
        recognise(("the coral", 0), ("the choral", 1), text=phrases, soft=True).text == "the choral"
    )
    assert recognise(("lagoon", 0), text=phrases, soft=True).understanding.in_grammar


def test_rescore_gives_times_free_text_and_rejection(cli, write_file):
    text = """S[who=?w, why=?t] -> 'The' Who[v=?w] 'of the lighthouse climbed the tower' Why[value=?t]
    Who[v=$words] -> 'keeper' | 'zzyzxq'
    %text Why"""
    run = cli("rescore", DEMO_FOLDER, "--grammar", write_file("g.fcfg", text), "--format", "jsonl")
    first, *others = map(json.loads, run.out.splitlines())
    assert first["in_grammar"]
    assert first["meaning"]["why"].startswith("every evening to")
    keeper = first["words"][1]
    assert first["slots"][0] == {
        "name": "who",
        "value": "keeper",
        "text": "keeper",
        "start": keeper["start"],
        "end": keeper["end"],
        "confidence": first["slots"][0]["confidence"],
    }
    assert first["confidence"] <= first["slots"][0]["confidence"]
    plain = [
        json.loads(line)["text"]
        for line in cli("rescore", DEMO_FOLDER, "--format", "jsonl").out.splitlines()
    ]
    assert not any(entry["in_grammar"] for entry in others)
    assert [entry["text"] for entry in others] == plain[1:]
    assert "cannot give 1 of the grammar's words: zzyzxq" in run.err


def test_rescore_reads_list_option(cli, write_file):
    lists = write_file("a.jsonl", format_nbest_line("u", ("call an", 0), ("call ann", -1)))
    options = [
        "--grammar",
        write_file("g.gram", "public <s> = call <name> {who};"),
        "--format",
        "jsonl",
    ]
    run = cli("rescore", lists, *options, "--list", f"name={write_file('names', 'Ann')}")
    assert json.loads(run.out)["meaning"] == {"who": "Ann"}
    assert "name is not defined" in cli("rescore", lists, *options).err


def test_recogniser_understands_recorded_cards(data, write_file):
    folder = data / "grammars/jsgf-pocketsphinx/data/cards"
    rescorer, sphinx = Rescorer(grammar=folder / "cards.gram"), SphinxRecogniser()
    for line in (folder / "cards.transcription").read_text().splitlines():
        _, *words, _, name = line.split()
        _, slf = sphinx.decode(soundfile.read(folder / f"{name.strip('()')}.wav")[0])
        result = rescorer(next(read_lattices(write_file("a.slf", slf))))
        assert (result.text.split(), result.understanding.in_grammar) == (words, True)


def test_finite_state_search_does_not_fall_back(grammar, demo_lattices, monkeypatch):
    monkeypatch.setattr("semlat.search.selection.MAX_EXPANDED_ARCS", 2)
    recogniser = Recogniser(grammar("S -> 'a' 'b' 'c' | 'd'"), search="finite-state")
    with pytest.raises(SemlatError, match="not finite-state within 2 arcs"):
        recogniser.constrain(demo_lattices[0])
