import pytest

from semlat import Grammar, InputError, Parser, load_grammar


@pytest.mark.parametrize(
    "text",
    [
        "public <s> = open the café {value};",
        "#JSGF V1.0 ISO8859-1;\ngrammar g;\npublic <s> = open the café {value};",
        "#ABNF 1.0;\nlanguage en;\nroot $s;\n$s = open the café {value};",
        "S[value=café] -> 'open' 'the' 'café'",
        "open the café\tcafé\nclose it",
    ],
)
def test_grammar_from_string_reads_each_notation(text):
    assert Parser(Grammar.from_string(text)).parse("open the café").best.meaning == {
        "value": "café"
    }


def test_grammar_from_string_takes_lists():
    grammar = Grammar.from_string("public <s> = call <name> {who};", lists={"name": {"Ann": 7}})
    assert Parser(grammar).parse("call ann").best.meaning == {"who": 7}


def test_grammar_from_phrases_accepts_only_its_phrases():
    parser = Parser(Grammar.from_phrases(["Lights on", "lights off"]))
    assert parser.parse("lights on").best.meaning == {"value": "Lights on"}
    assert not parser.parse("lights")


def test_grammar_from_phrases_rejects_empty_list():
    with pytest.raises(InputError, match="at least one phrase"):
        Grammar.from_phrases([" "])


def test_parser_loads_path(write_file):
    assert Parser(write_file("phrases.txt", "lights on")).parse("lights on")


@pytest.mark.parametrize(
    ("call", "parameter"),
    [
        (lambda grammar: load_grammar(["stop"]), "path"),
        (lambda grammar: Grammar.from_string(b"stop"), "text"),
        (lambda grammar: Grammar.from_string("stop", lists=["Ann"]), "lists"),
        (lambda grammar: Grammar.from_string("stop", start=1), "start"),
        (lambda grammar: Grammar.from_phrases("stop"), "phrases"),
        (lambda grammar: grammar.with_list(1, ["go"]), "name"),
        (lambda grammar: grammar.with_list("phrase", None), "phrases"),
        (lambda grammar: grammar.with_list("phrase", [1]), "phrases"),
        (lambda grammar: grammar.with_target(["phrase"]), "target"),
        (lambda grammar: grammar.save(None), "path"),
    ],
)
def test_grammar_type_error_names_parameter(call, parameter):
    with pytest.raises(TypeError, match=f"^{parameter} .*must be"):
        call(Grammar.from_phrases(["stop"]))
