import html
import itertools
import math
import re

import pytest

from semlat import Grammar, InputError, Language, Parser, load_grammar
from semlat.grammar.readers.encodings import decode_as_declared
from semlat.grammar.readers.nltk import read_nltk

JSGF = '#JSGF V1.0;\ngrammar g;\npublic <s> = /3/ (go | run)+ [home] | /1/ <t> <NULL>;\n<t> = a <t> b | "x y" | <VOID>;\n'
ABNF = '#ABNF 1.0;\nlanguage en;\nroot $s;\n$s = /3/ (go | run)<1-> [home] | $t $NULL;\n$t = a $t b | "x y" | $VOID;\n'
XML = """<?xml version="1.0"?>
<grammar version="1.0" xmlns="http://www.w3.org/2001/06/grammar" xml:lang="en" root="s">
<rule id="s"><one-of><item weight="3">
  <item repeat="1-"><one-of><item>go</item><item>run</item></one-of></item><item repeat="0-1">home</item>
</item><item><ruleref uri="#t"/><ruleref special="NULL"/></item></one-of></rule>
<rule id="t"><one-of><item>a <ruleref uri="#t"/> b</item><item>"x y"</item>
<item><ruleref special="VOID"/></item></one-of></rule></grammar>"""
W3C_EXCEPTIONS = {
    "meta.gram": "is Latin-1 but does not say so, and the specification then means UTF-8",
    "lang-ruleref.gram": "refers to a web address",
    "lang-ruleref.grxml": "refers to a web address",
    # The specification requires these to be rejected. semlat accepts them on purpose.
    "language-missing.gram": "declares no language",
    "language-missing.grxml": "declares no language",
    "no-language-no-mode.gram": "declares no language",
    "no-language-no-mode.grxml": "declares no language",
    "no-namespace.grxml": "declares no namespace",
}


@pytest.mark.parametrize(
    "change",
    [str, lambda text: "\ufeff" + text.replace("\n", "\r\n"), lambda text: text.encode("utf-16")],
)
@pytest.mark.parametrize(
    ("name", "text"),
    [("g.gram", JSGF), ("g.gram", ABNF), ("g.grxml", XML), ("g", JSGF)],
    ids=["jsgf", "abnf", "xml", "unnamed"],
)
def test_load_grammar_gives_same_grammar_for_each_notation(parser, name, text, change):
    subject = parser(change(text), name)
    assert subject.parse("Go run home").inside == pytest.approx(math.log(0.75 * 0.5**5))
    assert subject.parse("a x y b").inside == pytest.approx(math.log(0.25 / 9))
    assert subject.parse("a x y b").best.tree == "(s (t a (t x y) b))"
    assert not any(map(subject.parse, ("home", "a x y", "")))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "g.gram",
            JSGF.replace("[home]", "[home] {a\\}b\\\\}") + "public <u> = <builtin:text> it's;",
        ),
        (
            "g.fcfg",
            "%errors wrong=0.1\nS[a=(1)[b='x\\'y', c=1.5], d->(1), +e, f=(?x + <g(?x)>)] -> 'it' N[v=?x]/NP [2] | {t}\nN[v=$words]/NP -> 'a'",
        ),
    ],
)
def test_save_round_trips_definition(grammar, tmp_path, name, text):
    original = grammar(text, name)
    original.save(tmp_path / "copy.fcfg")
    assert load_grammar(tmp_path / "copy.fcfg").definition == original.definition


def test_jsgf_reader_resolves_imports(write_file, parser):
    write_file(
        "polite.gram",
        "#JSGF V1.0; grammar com.acme.polite; public <hi> = <word>; <word> = hello; public <bye> = bye;",
    )
    main = "#JSGF V1.0; grammar main; import <com.acme.polite.*>; public <s> = <hi> <word> <polite.bye>; <word> = you;"
    assert (
        parser(main, "main.gram").parse("hello you bye").best.tree
        == "(s (hi (word hello)) (word you) (bye bye))"
    )
    with pytest.raises(InputError, match="word is private"):
        parser(main.replace("polite.bye", "polite.word"), "main.gram")


def test_load_grammar_reads_phrase_list(parser):
    subject = parser("# commands\nLights on!\t1\n\nlights off\nlights off\n", "phrases.txt")
    assert subject.parse("lights on").best.meaning == {"value": "1"}
    assert subject.parse("LIGHTS OFF").count == 1


def test_load_grammar_supplies_undefined_rule_from_list(grammar, caplog):
    text = "#JSGF V1.0; grammar g; public <s> = call <name> {who};"
    assert Parser(grammar(text, "g.gram", lists={"name": {"ann": 3}})).parse(
        "call ann"
    ).best.meaning == {"who": 3}
    grammar("S -> 'call' Name")
    assert "no rules yet for Name" in caplog.text


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("g.gram", JSGF.replace("[home]", "[home"), r"line 3, column \d+: expected"),
        ("g.gram", JSGF.replace("<NULL>;", "<NULL>"), "line 4, column 5: a `;` is missing"),
        (
            "g.gram",
            JSGF.replace("a <t>", "a <typo>"),
            "line 4, column 9: the rule typo is not defined",
        ),
        ("g.gram", JSGF + "<t> = z;", "line 5, column 1: .*twice"),
        ("g.gram", "public <s> = a <s>;", "accepts nothing"),
        ("g.gram", "public <s> = " + "(" * 500 + "a" + ")" * 500 + ";", "nested past"),
        ("g.gram", ABNF.replace("<1->", "<1-1000000000>"), "line 4, column 20: .*limit"),
        ("g.gram", ABNF.replace("$t $NULL", "$<http://example.com/g.gram>"), "not a local file"),
        ("g.gram", ABNF.replace("$t $NULL", "$<other.gram#x>"), "no grammar file"),
        (
            "g.grxml",
            XML.replace("</one-of></rule>\n", "</rule>\n"),
            "line 5, column .*mismatched tag",
        ),
        (
            "g.grxml",
            XML.replace("?>", '?><!DOCTYPE g [<!ENTITY e SYSTEM "secret">]>'),
            "entity e is refused",
        ),
        ("g.fcfg", "S -> 'a' B\nB -> 'b", "line 2, column 6: .*never closed"),
        ("g.fcfg", "S -> B[x=1\n", "line 1, column 11: expected"),
        ("g.fcfg", "S 'a'", "line 1, column 3: expected `->`"),
        ("g.fcfg", "%start T\nS -> 'a'", "start category T has no rules"),
        ("g.fcfg", "S -> B[x=1]\nB[x=2] -> 'b'", "features never agree"),
        ("g.fcfg", "S -> A\n%subsumes A B\n%subsumes B A", "line 3, column 1: .*subsumes itself"),
        ("g.fcfg", "S -> N\n%number N 5", "line 2, column 1: expected `%number"),
        ("g.fcfg", "# nothing\n", "no rules"),
        ("g.txt", "\n", "no rules"),
        ("g.txt", "on\t1\non\t2\n", "line 2: 'on' already has another value"),
        ("g.bnf", "<s> ::= a | b", "line 1: this looks like a rule in .*BNF"),
        ("g.fcfg", "S -> N[value=?x] N[value=?x]\n%number N 0 9", "not compared"),
        ("g.grxml", XML.replace("repeat=", "repeats="), "no attribute repeats"),
    ],
)
def test_load_grammar_error_names_location_and_cause(grammar, name, text, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        grammar(text, name)


def test_srgs_readers_pass_w3c_implementation_report(data):
    failures = []
    case_count = 0
    for path in sorted((data / "grammars/w3c-srgs-ir/test").glob("*.gr*")):
        text = path.read_bytes()
        text = decode_as_declared(text, "latin-1")
        matches = re.findall(
            r"""["'](in|out)\.(\d+)["']\s+(?:is\s+|content\s*=\s*)(["'])(.*?)\3""", text, re.S
        )
        meta = {(kind, number): html.unescape(value) for kind, number, _, value in matches}
        for (kind, number), sentence in meta.items():
            if kind == "in":
                expected = meta["out", number].strip()
                top = re.match(
                    r"\$(parallel)\[", expected
                )  # the case says to activate this rule too
                try:
                    accepted = bool(
                        Parser(load_grammar(path, start=top and top[1])).parse(sentence)
                    )
                except InputError:
                    accepted = False
                case_count += 1
                if accepted == (expected == "REJECT"):
                    failures.append(path.name)
    assert case_count > 190
    assert failures == sorted(W3C_EXCEPTIONS)


def test_jsgf_reader_matches_pocketsphinx_automata(data):
    directory = data / "grammars/jsgf-pocketsphinx/regression"
    for path in sorted(directory.glob("*.fsg")):
        file, _, rule = path.stem.partition(".")
        actual = load_grammar(directory / f"{file}.gram", start=rule or None)
        lines = [line.split() for line in path.read_text().splitlines()]
        rules = "".join(
            f"s{source} -> {' '.join(map(repr, word))} s{target}\n"
            for _, source, target, _, *word in (
                fields for fields in lines if fields[:1] == ["TRANSITION"]
            )
        )
        start, final = (
            next(fields[1] for fields in lines if fields[:1] == [key])
            for key in ("START_STATE", "FINAL_STATE")
        )
        expected = Grammar(read_nltk(f"%start s{start}\n{rules}s{final} ->", path, "utf-8"))
        for one, other in ((actual, expected), (expected, actual)):
            assert all(
                map(Parser(other).parse, itertools.islice(Language(one).sample_sentences(), 200))
            ), path.name


def test_load_grammar_rejects_oversized_referenced_file(grammar, write_file, monkeypatch):
    monkeypatch.setattr("semlat.grammar.reading.MAX_FILE_BYTES", 200)
    write_file("other.gram", "#JSGF V1.0;\ngrammar other;\npublic <x> = a;\n" + "// padding\n" * 30)
    with pytest.raises(InputError, match="over the limit"):
        grammar("#JSGF V1.0;\ngrammar g;\nimport <other.x>;\npublic <s> = <x>;", "g.gram")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("g.gram", "#JSGF V1.0 fr;\ngrammar g;\npublic <s> = un café;"),
        ("g.gram", "#JSGF v1.0 fr_FR ;\ngrammar g;\npublic <s> = un café;"),
        ("g.gram", "#JSGF V1.0 ISO8859-1 fr;\npublic <s> = un café;".encode("latin-1")),
        ("g.abnf", "#ABNF 1.0;\nroot $s;\n$s = un café;"),
        (
            "g.grxml",
            '<grammar version="1.0"><rule id="s" scope="public">un <item>café</item></rule></grammar>',
        ),
    ],
)
def test_load_grammar_accepts_incomplete_header(write_file, name, text):
    parser = Parser(load_grammar(write_file(name, text)))
    assert parser.parse("un café")
    assert not parser.parse("un")
