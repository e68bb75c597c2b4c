import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import semlat
from reference_implementations import compute_edit_distance
from semlat import InputError, Parser
from semlat.learning.grammar.ecgi import FINAL, START, Automaton
from semlat.learning.grammar.examples import Unit, read_inline

TRAVEL = """
## intent: Fly
I want to fly from [Paris](origin) to [New York](destination).
- fly from [Rome](origin) to [Paris](destination) on [[May](month) fifth](date)
please fly to [Oslo](destination) on [[June](month) first](date)
Weather\twhat's the weather in [Rome](city)?
Weather\twill it rain in [Oslo](city) tomorrow
Weather\twhat's the weather in [Paris](city) tomorrow
"""
STRINGS = st.lists(
    st.lists(st.sampled_from("abcd"), min_size=1, max_size=5), min_size=1, max_size=7
)


def enumerate_strings(automaton, state=START):
    for target in automaton.arcs[state]:
        if target == FINAL:
            yield ()
        else:
            yield from ((automaton.token[target], *x) for x in enumerate_strings(automaton, target))


@pytest.fixture
def learn_grammar(cli, write_file, tmp_path):
    def run(*options, text=TRAVEL):
        result = cli(
            "learn", write_file("travel.txt", text), "-o", tmp_path / "travel.fcfg", *options
        )
        assert result.status == 0, result.err
        return semlat.load_grammar(tmp_path / "travel.fcfg")

    return run


def parse_meaning(grammar, text):
    return (best := Parser(grammar).parse(text).best) and best.meaning


@given(STRINGS, st.lists(st.sampled_from("abcd"), min_size=1, max_size=5))
def test_ecgi_adds_at_most_edit_distance_states(strings, new):
    before = Automaton(strings)
    after = Automaton([*strings, new])
    distance = min(compute_edit_distance(list(string), new) for string in enumerate_strings(before))
    assert {*enumerate_strings(before), tuple(new)} <= set(enumerate_strings(after))
    assert len(after.token) - len(before.token) <= distance
    assert sum(Automaton([strings[0], new]).edits[1:]) == compute_edit_distance(strings[0], new)


@settings(max_examples=25)
@given(STRINGS, st.booleans())
def test_learn_accepts_training_examples(strings, strict):
    examples = [
        Unit("S", (x[0], Unit("t", tuple(x[1:]))) if len(x) > 3 else tuple(x)) for x in strings
    ]
    parser = Parser(semlat.learn(examples, strict=strict).grammar())
    assert all(parser.find_best_parse(string) for string in strings)
    assert not parser.find_best_parse([])


def test_learn_strict_grammar_sums_to_one():
    examples = [read_inline(x, "S") for x in ("a b c", "a [d e](t) c", "a b c", "b [d](t)")]
    parser = Parser(semlat.learn(examples, strict=True).grammar())
    sentences = itertools.chain(*(itertools.product("abcde", repeat=n) for n in range(1, 5)))
    total = sum(2.718281828 ** parser.parse(sentence).inside for sentence in sentences)
    assert total == pytest.approx(1, abs=1e-3)


def test_learn_accepts_new_sentences_and_rejects_unrelated(learn_grammar):
    grammar = learn_grammar()
    assert parse_meaning(grammar, "please fly from Rome to New York on June fifth") == {
        "intent": "Fly",
        "origin": "Rome",
        "destination": "New York",
        "month": "June",
        "date": "June fifth",
    }
    assert parse_meaning(grammar, "will it um rain in Paris") == {
        "intent": "Weather",
        "city": "Paris",
    }
    assert not parse_meaning(grammar, "the cat sat on my mat")
    assert parse_meaning(grammar, "what's the weather in Oslo tomorrow")["city"] == "Oslo"
    assert parse_meaning(grammar, "what's the weather in Zorblax tomorrow") is None
    assert not parse_meaning(learn_grammar("--strict"), "tomorrow will it rain in Oslo")


@pytest.mark.parametrize("lines", [1, 2, 7])
def test_learn_recovers_tags_from_few_examples(write_file, lines):
    examples = semlat.read_examples(write_file("t.txt", "\n".join(TRAVEL.split("\n")[: lines + 2])))
    grammar = semlat.learn(examples).grammar()
    for example in examples:
        tagged = {"intent": example.tag} | {
            span.tag: " ".join(span.words) for span in example.spans
        }
        assert tagged.items() <= parse_meaning(grammar, example.words).items()


def test_learn_supports_lists_open_slots_and_spoken_numbers(learn_grammar, write_file):
    listed_input = learn_grammar("--list", f"city={write_file('cities', 'San José')}")
    assert parse_meaning(listed_input, "will it rain in san josé")["city"] == "San José"
    assert (
        parse_meaning(learn_grammar("--open"), "will it rain in Zorblax tomorrow")["city"]
        == "Zorblax"
    )
    assert (
        parse_meaning(learn_grammar("--spoken", text="wait [21](n) days"), "wait twenty one days")[
            "n"
        ]
        == "twenty one"
    )


@pytest.mark.parametrize("options", [(), ("--strict",), ("--spoken",)])
def test_learn_keeps_most_frequent_spelling(learn_grammar, write_file, options):
    cities = ["ROME", "Rome", "rome", "Rome", "McAllen", "Zürich"]
    text = "".join(f"fly to [{city}](city)!\n" for city in cities)
    city_list = write_file("cities", "rome\nrome\nrome\nLa Paz")
    grammar = learn_grammar("--list", f"city={city_list}", *options, text=text)
    for city in ("Rome", "McAllen", "Zürich", "La Paz"):
        assert parse_meaning(grammar, f"fly to {city.lower()}")["city"] == city


def test_learn_gives_same_weights_for_any_case():
    def learn_weights(*sentences):
        examples = [read_inline(sentence, "Go") for sentence in sentences]
        return [rule.weight for rule in semlat.learn(examples).definition.rules]

    expected = learn_weights("to [rome](city)", "go to [rome](city)")
    assert learn_weights("To [Rome](city)", "go to [ROME](city)") == expected


def test_learn_resolves_targets_in_edited_tree(learn_grammar, write_file):
    tree = write_file("tree.fcfg", "%kinds Place origin destination city\n%opposite Fly Weather\n")
    assert "origin @phrase" in learn_grammar().definition.tree.hyponyms("any_phrase")
    grammar = learn_grammar("--tree", tree)
    assert parse_meaning(grammar.with_target("Place"), "will it rain in Rome")["city"] == "Rome"
    assert parse_meaning(grammar.with_target("word:month"), "fly to Oslo on May first")
    assert parse_meaning(grammar.with_target("Weather[city=oslo]"), "will it rain in Oslo")
    assert not parse_meaning(grammar.with_target("Fly"), "will it rain in Oslo tomorrow")


def test_learned_grammar_works_in_other_commands(learn_grammar, cli, write_file, tmp_path):
    words = learn_grammar().vocabulary
    file = ("--grammar", tmp_path / "travel.fcfg")
    sampled = cli("sample", *file, "--target", "Weather", "-n", 5).out
    parsed = cli("parse", write_file("sampled", sampled), *file).out.splitlines()
    assert [json.loads(line)["in_grammar"] for line in parsed] == [True] * 5
    assert cli("train", tmp_path / "sampled", *file, "-o", tmp_path / "t.fcfg").status == 0
    assert semlat.load_grammar(tmp_path / "t.fcfg").with_target("phrase:city")

    hypotheses = [{"text": f"will it rain in {x}", "score": -len(x)} for x in ("row", "rome")]
    listed_input = write_file("n.jsonl", json.dumps({"id": "u", "hypotheses": hypotheses}))
    for target, accepted in (("city", True), ("Fly", False)):
        run = cli(
            "rescore", listed_input, *file, "--no-semantic", "--format", "jsonl", "--target", target
        )
        assert json.loads(run.out)["in_grammar"] == accepted

    for name, lines in (("words", ["<eps>", *words]), ("tokens", ["<blk>", "x"])):
        write_file(
            f"{name}.txt", "".join(f"{symbol} {index}\n" for index, symbol in enumerate(lines))
        )
    write_file("lexicon.txt", "".join(f"{word} x\n" for word in words))
    run = cli(
        "compile", *file, "--target", "city", "--lang", tmp_path, "-o", tmp_path / "G.fst.txt"
    )
    assert run.status == 0, run.err


def test_read_examples_agrees_across_inline_json_and_snips(write_file):
    text = "Rain in Rome's centre?"
    spans = [{"start": 8, "end": 12, "tag": "city"}]
    chunks = [{"text": "Rain in "}, {"text": "Rome", "entity": "city"}, {"text": "'s centre?"}]
    line = json.dumps({"text": text, "intent": "W", "spans": spans})
    files = (
        write_file("a.json", json.dumps({"W": [{"data": chunks}] * 2}, indent=1)),
        write_file("b.jsonl", f"\ufeff# two\r\n{line}\r\n\r\n{line}\r\n"),
        write_file("W.txt", "# two\n" + "Rain in [Rome](city)’s centre?\n" * 2),  # noqa: RUF001
    )
    expected = Unit("W", ("Rain", "in", Unit("city", ("Rome's",)), "centre"))
    assert [semlat.read_examples(path) for path in files] == [[expected] * 2] * 3


def test_learn_separates_intents_from_hidden_categories(learn_grammar):
    grammar = learn_grammar(text="top\tgo to the top\nbottom\tgo down")
    assert parse_meaning(grammar, "go to the top") == {"intent": "top"}
    assert parse_meaning(grammar, "go down") == {"intent": "bottom"}


def test_learn_escapes_words_and_tags(learn_grammar):
    sentence = "say %start -> a|b it's {x} o\"k"
    grammar = learn_grammar(text="@a>b'\tsay [%start -> a|b](to.city}) [it's {x}](intent) o\"k")
    assert parse_meaning(grammar, sentence) == {
        "intent": "@a>b'",
        "to_city_": "%start > a|b",
        "_intent": "it's {x}",
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            '{"text": "a"}\n{"text": "a b c", "spans": [[0, 3, "x"], [2, 5, "y"]]}',
            "line 2: the spans [a b](x) and [b c](y) overlap",
        ),
        ('{"text": "a", "spans": [[0, 9, "x"]]}', "line 1: the span of x, 0 to 9"),
        ('{"text": "a"}\n{"text": ', "line 2, column 9: not JSON"),
        ('{"W": [\n{"data": [{"text": "a"}]},\n{"data": [1]}]}', "line 3: expected"),
        ("ok\nto [rome(city)", "line 2, column 4: this span is never closed"),
        ("to [rome] now", "line 1, column 9: expected `](tag)`"),
        ("[a](city)\n[b](CITY)", "differ only in case"),
        ("\n# nothing\n", "no examples"),
        (b"caf\xe9", "--encoding"),
    ],
)
def test_learn_command_reports_line_of_malformed_example(
    cli, write_file, tmp_path, content, message
):
    run = cli("learn", write_file("bad", content), "-o", tmp_path / "g.fcfg")
    assert run.status == 1
    assert message in run.err
    assert not (tmp_path / "g.fcfg").exists()


def test_learn_suggests_nearest_tag_for_unknown_list():
    with pytest.raises(InputError, match="no example has the tag sity; the nearest is city"):
        semlat.learn([read_inline("to [rome](city)", "Go")], lists={"sity": ["oslo"]})


def test_learn_accepts_snips_examples_after_saving(data, tmp_path):
    examples = semlat.read_examples(data / "snips/RateBook/validate_RateBook.json")
    semlat.learn(examples, strict=True).save(tmp_path / "g.fcfg")
    parser = Parser(semlat.load_grammar(tmp_path / "g.fcfg"))
    assert all(parser.find_best_parse(example.words) for example in examples)
