"""The Python API takes paths, and names a parameter of the wrong type."""

import pytest

import semlat
from semlat.cli.demo import DEMO_FOLDER


def test_recognisers_take_paths(tmp_path):
    (grammar := tmp_path / "g.gram").write_text("public <s> = go;")
    (tokens := tmp_path / "tokens.txt").write_text("<blk>\n|\ng\no\n")
    decoder = semlat.Decoder(tokens)
    decoder.grammar = grammar
    recognisers = [
        decoder,
        semlat.Recogniser(grammar),
        semlat.CtcRecogniser(str(grammar), tokens),
        semlat.PhonemeRecogniser(grammar),
    ]
    assert [recogniser.grammar.vocabulary for recogniser in recognisers] == [["go"]] * 4
    assert semlat.WordStream(grammar).next_words == ["go"]


def test_rescorer_takes_paths_of_lattices_and_documents():
    rescorer = semlat.Rescorer(semantic=False)
    path = DEMO_FOLDER / "talk-01.slf.gz"
    expected = rescorer(next(semlat.read_lattices(path))).text
    assert rescorer(path).text == expected
    assert next(rescorer.rescore(str(path), DEMO_FOLDER / "utt2doc")).text == expected


@pytest.mark.parametrize(
    ("call", "parameter"),
    [
        (lambda: semlat.Parser(3), "grammar"),
        (lambda: semlat.Rescorer(grammar=["yes", "no"]), "grammar"),
        (lambda: semlat.Rescorer(lm=3), "lm"),
        (lambda: semlat.Rescorer(weights={"lm": 1}), "weights"),
        (lambda: semlat.Rescorer(semantic=False)(["a", "b"]), "lattice"),
        (lambda: list(semlat.Rescorer(semantic=False).rescore([3])), "lattices"),
        (lambda: semlat.CtcRecogniser(semlat.Grammar.from_phrases(["a"]), ["a"]), "speller"),
        (lambda: semlat.Decoder(3), "model"),
        (lambda: semlat.Decoder(rescorer="weights.json"), "rescorer"),
        (lambda: semlat.FrameStream("g.gram"), "recogniser"),
        (lambda: semlat.tune(None, [], {}), "rescorer"),
    ],
)
def test_wrong_type_names_parameter(call, parameter):
    with pytest.raises(TypeError, match=f"^{parameter} must be"):
        call()
