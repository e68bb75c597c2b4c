import io
import json
import pickle
import string

import numpy as np
import pytest
import sentencepiece

from ctc_frames import LETTERS, build_token_frames
from semlat import CtcRecogniser, InputError, Result, Speller, Transcriber
from semlat.ctc.emissions import compute_log_probabilities
from semlat.formats.symbol_tables import SymbolTable
from semlat.grammar.model import ANY_WORD
from semlat.lattice import from_hypotheses
from semlat.lattice.pieces import join_pieces
from semlat.lattice.token_notation import Notation, detect_notation
from semlat.tokens.lexicon import format_token_terminal
from semlat.tokens.outputs import find_oov_words

CASED_PIECES = ["<blk>", "▁", "▁ring", "▁Ring", "▁eve", "▁Eve", "▁EVE", "▁max", "▁-", "<|en|>"]
CASED_PIECES += [*string.ascii_letters, *string.digits, *".,?-¿%"]
CASED_LETTERS = ["<blk>", "|", *string.ascii_letters, *".,-"]

# Each spells "the café shut".
TOKENS_BY_NOTATION = {
    "characters": [*"the|café|shut"],
    "space": [*"the café shut"],
    "leading-marker": [*"▁the▁café▁shut"],
    "decomposed": [*"the|cafe\u0301|shut"],
    "byte-fallback": ["▁the", "▁caf", "<0xC3>", "<0xA9>", "▁shut"],
    "upper-case-bytes": ["▁THE", "▁CAF", "<0xC3>", "<0x89>", "▁SHUT"],
    "gpt2": ["Ġthe", "Ġcaf", "Ã©", "Ġshut"],
    "gpt2-no-prefix-space": ["the", "Ġcaf", "Ã", "©", "Ġshut"],
    "icefall-bytes": ["▁the", "▁caf", "ũ", "ŏ", "▁shut"],
    "subword-nmt": ["the", "ca@@", "f@@", "é", "sh@@", "ut"],
    "wordpiece": ["the", "ca", "##fé", "shut"],
    "words": ["the", "café", "shut"],
}


def build_emissions(names):
    """Return a speller with just the tokens `names`, and emissions that say them in order."""
    tokens = ["<blk>", *dict.fromkeys(names)]
    return Speller(tokens), build_token_frames(tokens, *names)


def recognise(grammar, phrases, tokens, emitted):
    recogniser = CtcRecogniser(grammar(phrases, "phrases.txt"), Speller(tokens))
    return recogniser(build_token_frames(tokens, *emitted))


@pytest.mark.parametrize("notation", sorted(TOKENS_BY_NOTATION.keys() - {"decomposed"}))
def test_transcriber_decodes_notation(notation):
    speller, emissions = build_emissions(TOKENS_BY_NOTATION[notation])
    assert (
        Result.from_best_path(Transcriber(speller, None)(emissions)).text.lower() == "the café shut"
    )


@pytest.mark.parametrize("notation", TOKENS_BY_NOTATION)
def test_grammar_matches_notation(grammar, notation):
    speller, emissions = build_emissions(TOKENS_BY_NOTATION[notation])
    result = CtcRecogniser(grammar("the café shut\nthe café\n", "phrases.txt"), speller)(emissions)
    assert result.understanding.in_grammar
    assert len(result.words) == 3


def test_detect_notation_does_not_take_croatian_for_icefall_bytes():
    assert detect_notation(["▁", "▁že", "ći", "đ", "š", "č"]) is Notation.SENTENCEPIECE


@pytest.mark.parametrize(
    "emitted",
    [
        ["▁ring", "▁eve"],
        ["▁Ring", "▁EVE", "."],
        ["<|en|>", "▁Ring", ",", "▁Eve", "?"],
        ["▁ring", "▁-", "▁Eve"],
        ["▁ring", "▁", "-", "▁Eve"],
    ],
)
def test_grammar_ignores_case_and_punctuation(grammar, emitted):
    result = recognise(grammar, "ring eve\nring max\n", CASED_PIECES, emitted)
    assert result.text.lower() == "ring eve"
    assert result.understanding.confidence > 0.9


@pytest.mark.parametrize("phrase", ["wi fi on", "wifi on", "wi-fi on"])
def test_grammar_matches_hyphen_as_space_or_nothing(grammar, phrase):
    result = recognise(grammar, f"{phrase}\n", CASED_LETTERS, "Wi-Fi|on.")
    assert result.understanding.in_grammar


@pytest.mark.parametrize(("emitted", "expected"), [("3.5", "3.5"), ("35.", "35"), ("-35", "-35")])
def test_grammar_keeps_punctuation_before_digit(grammar, emitted, expected):
    words = grammar("S -> '35' | '3.5' | '-35'")
    result = CtcRecogniser(words, Speller(CASED_PIECES))(
        build_token_frames(CASED_PIECES, "▁", *emitted)
    )
    assert (result.text, result.understanding.in_grammar) == (expected, True)


def test_grammar_keeps_doubled_letter_of_two_cases_without_blank(grammar):
    emissions = 12 * np.eye(len(CASED_LETTERS))[[*map(CASED_LETTERS.index, "Aaron")]]
    names = grammar("aaron\naron\n", "phrases.txt")
    assert CtcRecogniser(names, Speller(CASED_LETTERS))(emissions).text.lower() == "aaron"


def test_fold_emissions_sums_tokens_that_fold_alike():
    speller = Speller(["<blk>", "▁eve", "▁Eve", "▁EVE.", ".", "▁max"])
    folded = speller.fold_emissions(np.log([[0.1, 0.2, 0.3, 0.1, 0.05, 0.25]]))
    assert np.exp(folded[0]) == pytest.approx([0.15, 0.6, 0, 0, 0, 0.25])


def test_fold_emissions_conserves_probability():
    scores = 4 * np.random.default_rng(0).normal(size=(200, len(CASED_PIECES)))
    folded = Speller(CASED_PIECES).fold_emissions(
        compute_log_probabilities(scores, len(CASED_PIECES))
    )
    assert np.exp(folded).sum(axis=1) == pytest.approx(1, abs=1e-4)


def test_fold_emissions_accepts_no_frames():
    assert Speller(CASED_PIECES).fold_emissions(np.zeros((0, len(CASED_PIECES)))).size == 0


@pytest.mark.parametrize(
    ("tokens", "blank", "expected"),
    [
        (["<eps>", "|", "a"], None, 0),
        (["|", "a", "[PAD]"], None, 2),
        (["<pad>", "|", "a", "<blank>"], None, 3),
        (["|", "a"], None, 2),
        (["<pad>", "|", "a"], 3, 3),
        (["|", "_", "a"], 1, 1),
    ],
)
def test_speller_finds_blank(tokens, blank, expected):
    speller = Speller(tokens, blank=blank)
    assert speller.blank == expected
    assert len(speller.tokens) == max(len(tokens), expected + 1)


def test_speller_rejects_blank_out_of_range():
    with pytest.raises(InputError, match=r"must be in \[0, 2\], got 3"):
        Speller(["|", "a"], blank=3)


def test_grammar_allows_silence_between_phones(grammar):
    phones = ["<blk>", "SIL", "s", "S", "i", "@", "?"]
    speller = Speller(phones, {"see": [["s", "i"]], "she": [["S", "i"]], "uh": [["?", "@"]]})
    recogniser = CtcRecogniser(grammar("uh see\nuh she\n", "phrases.txt"), speller)
    result = recogniser(build_token_frames(phones, "SIL", "?", "@", "SIL", "S", "i", "SIL"))
    assert (result.text, result.understanding.in_grammar) == ("uh she", True)


@pytest.mark.parametrize(
    "emitted",
    [
        [*"关掉卧室的灯"],
        [*"关|掉卧|室的灯|"],
        [*"关掉卧室的灯。"],
        ["▁关掉", "▁", "卧", "▁室", "的", "灯"],
        [*"关掉", "<0xE5>", "<0x8D>", "<0xA7>", *"室的灯"],
    ],
)
@pytest.mark.parametrize("phrase", ["关掉 卧室 的 灯", "关掉卧室的灯"])
@pytest.mark.parametrize("latin_tokens", ["", string.ascii_lowercase], ids=["chinese", "bilingual"])
def test_grammar_matches_chinese_in_any_segmentation(grammar, emitted, phrase, latin_tokens):
    tokens = ["<blk>", *dict.fromkeys(emitted), *latin_tokens]
    assert recognise(grammar, f"{phrase}\n", tokens, emitted).understanding.in_grammar


def test_spell_distinguishes_sharp_s():
    speller = Speller([*LETTERS, "ß"])
    assert set(speller.spell("Buße")).isdisjoint(speller.spell("Busse"))
    assert Speller(LETTERS).spell("Buße") == Speller(LETTERS).spell("Busse") != []


@pytest.mark.parametrize("byte_fallback", [False, True])
@pytest.mark.parametrize("change_case", [str.upper, str.lower, str.title])
def test_speller_reads_sentencepiece_model_in_any_case(
    grammar, write_file, demo_references, byte_fallback, change_case
):
    model_file = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(change_case(" ".join(words)) for words in demo_references.values()),
        model_writer=model_file,
        vocab_size=90 + 256 * byte_fallback,
        model_type="bpe",
        byte_fallback=byte_fallback,
        minloglevel=2,
    )
    speller = pickle.loads(
        pickle.dumps(Speller.read(write_file("bpe.model", model_file.getvalue())))
    )
    model = sentencepiece.SentencePieceProcessor(model_proto=model_file.getvalue())
    pieces = model.encode(change_case("drop the anchor"), out_type=str)
    recogniser = CtcRecogniser(grammar("drop the anchor\nraise the sail\n", "p.txt"), speller)
    assert recogniser(build_token_frames(speller.tokens, *pieces)).understanding.confidence > 0.9
    if change_case is not str.title:
        assert speller.list_encodings("anchor")[0] == tuple(model.encode(change_case("anchor")))


TABLE = ["<blk>", "a", " ", "#", "é"]
IDS = {token: id for id, token in enumerate(TABLE)}
ADDED_TOKENS = [{"id": 4, "content": "é"}]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("tokens.txt", "<blk> 0\na 1\n  2\n# 3\né 4\n#0 5\n#1 6\n"),
        ("tokens.txt", "é\t4\r\n<blk>\t0\r\na\t1\r\n \t2\r\n#\t3\r\n"),
        ("tokens.txt", "<blk>\na\n \n#\né\n\n"),
        ("bpe.vocab", "<blk>\t0\na\t-0\n \t-1.5\n#\t-2\né\t-3\n"),
        ("vocab.json", json.dumps(dict(reversed(IDS.items())))),
        ("labels.json", json.dumps(TABLE)),
        ("tokenizer.json", json.dumps({"model": {"vocab": [[x, -1.0] for x in TABLE]}})),
        (
            "tokenizer.json",
            json.dumps({"model": {"vocab": TABLE[:4]}, "added_tokens": ADDED_TOKENS}),
        ),
    ],
)
def test_speller_reads_table_format(write_file, name, content):
    assert Speller.read(write_file(name, content)).tokens == TABLE


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("tokens.txt", "a 0\nb 2\n", "1 is missing"),
        ("tokens.txt", "a 0\nb c\n", "expected `token id`, found 'b c'"),
        ("tokens.txt", "\n", "is empty"),
        ("config.json", '{"model_type": "wav2vec2"}', "expected a tokenizer.json"),
        ("vocab.json", "3", "expected a tokenizer.json"),
    ],
)
def test_speller_rejects_malformed_table(write_file, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        Speller.read(write_file(name, content))


def test_decode_command_takes_blank_id(cli, write_file, tmp_path):
    np.save(tmp_path / "u.npy", build_token_frames(["a", "<blk>", "|", "b"], *"ab|ba"))
    arguments = ["decode", tmp_path / "u.npy", "--tokens", write_file("tokens.txt", "a\n_\n|\nb\n")]
    assert "--blank-id" in cli(*arguments, "--lm", "none").err
    assert "ab ba" in cli(*arguments, "--lm", "none", "--blank-id", "1").out


def test_speller_reads_added_tokens_and_blank_id_beside_vocabulary(write_file):
    write_file("added_tokens.json", '{"</s>": 4}')
    write_file("config.json", '{"pad_token_id": 1, "blank_token_id": 0}')
    speller = Speller.read(write_file("vocab.json", '{"<s>": 0, "<pad>": 1, "|": 2, "a": 3}'))
    assert (speller.blank, speller.tokens[-1]) == (0, "</s>")


@pytest.mark.parametrize("notation", sorted(TOKENS_BY_NOTATION.keys() - {"decomposed", "words"}))
def test_join_pieces_decodes_notation(notation):
    names = TOKENS_BY_NOTATION[notation]
    table = SymbolTable(dict(enumerate(["<blk>", *dict.fromkeys(names)])))
    lattice = join_pieces(from_hypotheses("u", [names], {}), 100, table.notation)
    assert table.has_pieces
    assert Result.from_best_path(lattice).text.lower() == "the café shut"


@pytest.mark.parametrize(("first_name", "expected"), [("<blk>", True), ("<eps>", False)])
def test_symbol_table_tells_chinese_tokens_from_words(first_name, expected):
    assert SymbolTable(dict(enumerate([first_name, *"卧室"]))).has_pieces == expected


def test_find_oov_words_spells_words_in_token_table():
    table = SymbolTable(dict(enumerate(LETTERS)))
    assert find_oov_words(table, ["zoe", "zoë", "r2d2"]) == ["zoë", "r2d2"]


@pytest.mark.parametrize(
    ("emitted", "expected"),
    [
        (["say", "ca@@", "fé", "un@@", "do", "now"], "say café undo now"),
        ([*"say|卧室now"], "say 卧 室 now"),
    ],
)
def test_free_text_ends_at_word_boundary(grammar, emitted, expected):
    speller, emissions = build_emissions(emitted)
    command = grammar("public <s> = say <builtin:text> now;", "g.gram")
    result = CtcRecogniser(command, speller)(emissions)
    assert result.understanding.in_grammar
    assert " ".join(word.word for word in result.words) == expected


def test_free_text_rules_do_not_end_on_continuation_piece():
    rules, _ = Speller(["<blk>", "s@@", "now"]).build_rules([ANY_WORD], 1.0)
    assert {rule.rhs[-1] for rule in rules if rule.lhs.name == ANY_WORD} == {
        format_token_terminal(2)
    }
