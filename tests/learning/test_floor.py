import itertools
import json
import random
from dataclasses import replace

import pytest

import semlat
from ctc_frames import LETTERS, build_text_frames
from reference_implementations import format_nbest_line
from semlat import InputError, Parser, Speller
from semlat.learning.grammar.examples import read_inline

CITIES = ["oslo", "rome", "lima", "cairo", "new york", "cape town"]
TEMPLATES = {
    "book a seat on the train to [{}](city)": "Book",
    "please get me a ticket to [{}](city) for tomorrow": "Book",
    "will it rain in [{}](city) tonight": "Weather",
    "tell me what's the forecast for [{}](city)": "Weather",
}
EXAMPLES = [read_inline(x.format(city), tag) for x, tag in TEMPLATES.items() for city in CITIES]
NEW_SENTENCE = "will it rain in lima tomorrow"
SCRAMBLED = "seat the rain please lima a forecast"


@pytest.fixture
def grammar_path(tmp_path):
    semlat.learn(EXAMPLES).save(tmp_path / "g.fcfg")
    return tmp_path / "g.fcfg"


def compute_acceptance_rate(grammar, sentences):
    parser = Parser(grammar)
    return sum(bool(parser.parse(item)) for item in sentences) / len(sentences)


def test_floor_rejects_random_strings(grammar_path):
    grammar = semlat.load_grammar(grammar_path)
    generator = random.Random(0)
    strings = [generator.choices(grammar.vocabulary, k=generator.randint(3, 9)) for _ in range(200)]
    control = semlat.Grammar(replace(grammar.definition, floor=None))
    assert compute_acceptance_rate(control, strings) == 1
    assert compute_acceptance_rate(grammar, strings) <= 0.05


def test_floor_accepts_improbable_sentence_that_needs_no_backoff():
    names = [" ".join(item) for item in itertools.product("abcdefgh", repeat=2)]
    examples = [*EXAMPLES * 20, read_inline("[a b](name)", "Name")]
    parser = Parser(semlat.learn(examples, lists={"name": names}).grammar())
    parse = parser.find_best_parse(["c", "d"])
    assert parse.meaning == {"intent": "Name", "name": "c d"}
    assert parse.score < parser.grammar.floor.compute_min_score(parse.words)


def test_floor_survives_saving_targets_and_training(grammar_path):
    grammar = semlat.load_grammar(grammar_path)
    assert grammar.floor == semlat.learn(EXAMPLES).definition.floor
    trained = semlat.train(grammar, [item.words for item in EXAMPLES], iterations=1)
    for derived in (grammar.with_target("city"), trained):
        assert Parser(derived).find_best_parse(EXAMPLES[0].words)
        assert not Parser(derived).find_best_parse(SCRAMBLED.split())


@pytest.mark.parametrize(("text", "expected"), [(NEW_SENTENCE, True), (SCRAMBLED, False)])
def test_floor_applies_to_nbest_lists(cli, write_file, grammar_path, text, expected):
    path = write_file("n.jsonl", format_nbest_line("u", (text, -300)))
    run = cli("rescore", path, "--grammar", grammar_path, "--no-semantic", "--format", "jsonl")
    assert json.loads(run.out)["in_grammar"] == expected


@pytest.mark.parametrize(("text", "expected"), [(NEW_SENTENCE, True), (SCRAMBLED, False)])
def test_floor_applies_to_phonemes(grammar_path, text, expected):
    heard = semlat.Simulator(error_rate=0.01)(text.split()).heard
    result = semlat.PhonemeRecogniser(semlat.load_grammar(grammar_path))(heard)
    assert result.understanding.in_grammar == expected


def test_load_grammar_accepts_learned_file_without_floor(grammar_path):
    lines = grammar_path.read_text().replace("@@", "@").splitlines(keepends=True)
    grammar_path.write_text("".join(x for x in lines if not x.startswith("%floor")))
    assert Parser(semlat.load_grammar(grammar_path)).find_best_parse(SCRAMBLED.split())


@pytest.mark.parametrize("arguments", ["", "-2", "-2 0", "nan 0.1", "-2 0.1 a", "-2 0.1 a 2"])
def test_load_grammar_rejects_malformed_floor(write_file, arguments):
    with pytest.raises(InputError, match="%floor LOG_RATIO"):
        semlat.load_grammar(write_file("g.fcfg", f"%floor {arguments}\nS -> 'a'\n"))


@pytest.mark.parametrize(("text", "expected"), [(NEW_SENTENCE, True), (SCRAMBLED, False)])
def test_floor_applies_to_ctc_scores(grammar_path, text, expected):
    recogniser = semlat.CtcRecogniser(semlat.load_grammar(grammar_path), Speller(LETTERS))
    assert recogniser(build_text_frames(text)).understanding.in_grammar == expected
