import json
from pathlib import Path

import pytest

from semlat import InputError, Parser, load_grammar
from semlat.grammar.readers.phrases import read_phrases

GRAMMAR = "public <s> = dial <person> {who};"
WITH_VALUES = {"Eve": "31", "Tom Ray": "52"}
WITHOUT_VALUES = {"Eve": "Eve", "Tom Ray": "Tom Ray"}


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.txt", "Eve\t31\nTom  Ray\t52\n", WITH_VALUES),
        ("a.csv", '"Eve","31"\n"Tom Ray","52"\n', WITH_VALUES),
        ("a.csv", "Eve;31;sales\nTom Ray;52;support\n", WITH_VALUES),
        ("a.csv", "Phone Number,Team,Contact Name\n31,a,Eve\n52,b,Tom Ray\n", WITH_VALUES),
        ("a.tsv", "Staff\n\nNo.\tPerson\tDesk\n1\tEve\t31\n2\tTom Ray\t52\n", WITH_VALUES),
        ("a.csv", "Name\nEve\nTom Ray\n", WITHOUT_VALUES),
        ("a.csv", "1,Eve\n2,Tom Ray\n", WITHOUT_VALUES),
        ("a.csv", "name,Remarks\nEve,new\nTom Ray,\n", WITHOUT_VALUES),
        ("a.json", '["Eve", "Tom Ray",\n "[unk]"]', WITHOUT_VALUES),
        ("a.txt", "Help [Live]\n$5 (large)\n", {x: x for x in ("Help [Live]", "$5 (large)")}),
    ],
)
def test_read_phrases_gives_phrases_and_values(write_file, name, text, expected):
    assert read_phrases(write_file(name, text), rule_name="person") == expected


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "First name,Last name\nTom,Ray\n", "line 1: .*could each be the phrase"),
        ("a.csv", "Name,Team,Desk\nEve,a,b\n", "line 1: any of .* may hold the values"),
        ("a.csv", "Name,Code\nRay, Tom,52\n", "line 2: the row has 3 cells"),
        ("a.csv", "31,Eve\n52,Tom Ray\n", "line 1: the first column holds numbers"),
        ("a.csv", "Acme\nBolts, Inc.\n", "line 2: this comma may be part of the phrase"),
        ("a.csv", "Eve,31\n,52\n", "line 2: .*has no phrase"),
        ("a.json", '{"phrases": ["Eve"]}', "array of strings"),
        ("a.json", '// staff\n["Eve"]', "line 1.*not JSON"),
        ("a.txt", "1\tsales\n2\tsupport\n", "line 1: the numbers may be data or row numbers"),
        ("a.ini", "[GetTime]\nwhat time is it\n", "line 1: .*Rhasspy sentence file"),
        ("a.yaml", "language: en\nintents:\n  Stop:\n", "line 2: .*Home Assistant sentence file"),
        ("a.txt", "stop\nopen [the] door\n", "line 2: .*Home Assistant template"),
        ("a.txt", "(open|shut) the door\n", "line 1: .*template"),
        ("a.txt", "open {name}\n", "line 1: .*template"),
        ("a.txt", "desk lamp:light_1\n", "line 1: .*template"),
        ("a.txt", "dim to (0..100)\n", "line 1: .*template"),
        ("a.txt", "Eve|31\n", "line 1: .*two cells"),
        ("wdnet", "VERSION=1.0\nN=2 L=1\nI=0 W=go\n", "line 2: .*HTK word network"),
        ("gram", "$digit = one | two;\n( <$digit> )\n", "line 1: .*HTK's HParse"),
    ],
)
def test_read_phrases_names_ambiguous_or_foreign_input(write_file, name, text, message):
    with pytest.raises(InputError, match=message):
        read_phrases(write_file(name, text))


def test_list_option_merges_files_for_one_rule(cli, write_file):
    lists = [f"--list=person={write_file(f'{name}.txt', name)}" for name in ("eve", "tom")]
    run = cli(
        "parse",
        "--grammar",
        write_file("g.gram", GRAMMAR),
        *lists,
        write_file("in", "dial eve\ndial tom"),
    )
    assert [json.loads(line)["meaning"]["who"] for line in run.out.splitlines()] == ["eve", "tom"]


def test_list_option_rejects_conflicting_values(cli, write_file):
    first, second = write_file("a.csv", "eve,1"), write_file("b.csv", "eve,2")
    lists = [f"--list=person={first}", f"--list=<person>={second}"]
    run = cli("sample", "--grammar", write_file("g.gram", GRAMMAR), *lists)
    assert run.status == 1
    assert "b.csv: 'eve' has the value '2', but '1'" in run.err


@pytest.mark.parametrize(
    ("line", "sentence"),
    [
        ("meet at 10:30", "meet at 10 30"),
        ("note: call back", "note call back"),
        ("Re: budget (draft)", "re budget draft"),
        ("pay $20", "pay $20"),
    ],
)
def test_load_grammar_reads_plain_phrase_with_punctuation(write_file, line, sentence):
    parser = Parser(load_grammar(write_file("phrases.txt", f"stop\n{line}\n")))
    assert parser.parse(sentence).best.meaning == {"value": line}


@pytest.mark.parametrize("path_type", [str, Path])
def test_list_accepts_path(write_file, path_type):
    path = path_type(write_file("staff.csv", "Desk,Person\n31,Eve\n"))
    grammar_path = write_file("g.gram", GRAMMAR)
    loaded = load_grammar(grammar_path, lists={"person": path})
    replaced = load_grammar(grammar_path, lists={"person": ["Tom"]}).with_list("person", path)
    for grammar in (loaded, replaced):
        assert Parser(grammar).parse("dial eve").best.meaning == {"who": "31"}
        assert not Parser(grammar).parse("dial tom")


def test_list_error_names_list_file(write_file):
    lists = {"person": write_file("staff.txt", "Eve\t1\nEve\t2\n")}
    with pytest.raises(InputError, match=r"staff\.txt, line 2"):
        load_grammar(write_file("g.gram", GRAMMAR), lists=lists)


def test_list_rejects_string_that_is_not_a_file(write_file):
    with pytest.raises(InputError, match=r"for a single phrase, pass \['Eve'\]"):
        load_grammar(write_file("g.gram", GRAMMAR), lists={"person": "Eve"})
