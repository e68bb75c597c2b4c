import pytest

from semlat import InputError, Parser
from semlat.grammar.types.builtin_type import parse_number_words

ORDER = """
Order[drink=?d, cup=[size=?s, count=?n], sql=(SELECT + ?d + (1 + 2)), logic=<want(?d)>, unset=?u] -> Count[value=?n] Size[v=?s] Drink[v=?d]
Size[v=$words] -> 'very' 'large' | 'small'
Coffee[v=latte] -> 'latte'
Tea[v=chai] -> 'chai'
%subsumes Drink Hot
%subsumes Hot Coffee Tea
%number Count 1 500
"""


def test_meaning_gives_features_with_word_spans(parser):
    best = parser(ORDER).parse("Two hundred and five very LARGE chai!").best
    assert best.meaning == {
        "drink": "chai",
        "cup": {"size": "very large", "count": 205},
        "sql": ["SELECT", "chai", 1, 2],
        "logic": "want(chai)",
    }
    spans = {slot.name: (slot.begin, slot.end) for slot in best.slots}
    assert (spans["cup.count"], spans["cup.size"], spans["drink"]) == ((0, 4), (4, 6), (6, 7))
    assert (
        best.tree
        == "(Order (Count Two hundred and five) (Size very LARGE) (Drink (Hot (Tea chai))))"
    )


def test_meaning_interprets_tags_without_running_scripts(parser):
    jsgf = """#JSGF V1.0; grammar g;
    public <s> = [please] {polite} set {intent=set; level=2} <room> {room} (and <room> {room})*
                 to <amount> {degrees} {out.unit="C";} {out = rules.latest(); import os};
    <room> = living room | attic;
    <amount> = <builtin:number?min=5;max=30>;"""
    meaning = parser(jsgf, "g.gram").parse("set living room and attic to twenty one").best.meaning
    assert meaning == {
        "intent": "set",
        "level": 2,
        "room": ["living room", "attic"],
        "degrees": 21,
        "unit": "C",
        "tags": ["out = rules.latest(); import os"],
    }


def test_free_text_scores_below_grammar_words(parser):
    subject = parser(
        "S[say=?t, to=?w] -> 'send' T[value=?t] 'to' W[value=?w] | 'send' T[value=?t]\n%text T",
        lists={"W": ["Ann"]},
    )
    assert subject.parse("send back to work to ann").best.meaning == {
        "say": "back to work",
        "to": "Ann",
    }
    assert subject.parse("send it to bob").best.meaning == {"say": "it to bob"}


def spell_number(number):
    for scale, word in (
        (10**9, "billion"),
        (10**6, "million"),
        (1000, "thousand"),
        (100, "hundred"),
    ):
        if number >= scale:
            return f"{spell_number(number // scale)} {word} {spell_number(number % scale) if number % scale else ''}"
    small = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
    if number < 20:
        return small.split()[number]
    tens = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
    return f"{tens[number // 10 - 2]} {spell_number(number % 10) if number % 10 else ''}"


@pytest.mark.parametrize(
    ("low", "high"),
    [(0, 0), (7, 342), (100, 1000), (999, 1201), (1_050, 2_300_000_017), (0, 10**12 - 1)],
)
def test_number_directive_accepts_exactly_its_range(parser, low, high):
    subject = parser(f"%start N\n%number N {low} {high}")
    boundary_values = {
        abs(edge + step)
        for edge in (low, high, (low + high) // 2, 10**6)
        for step in range(-120, 120)
    }
    for number in {*range(1300), *boundary_values} - {*range(10**12, 10**12 + 120)}:
        parses = subject.parse(spell_number(number))
        assert parses.count == (low <= number <= high), number
        assert not parses or parses.best.meaning == {"value": number}
    assert len(subject.grammar.definition.rules) < 1500


@pytest.mark.parametrize(
    ("words", "value"),
    [
        ("a thousand and one", 1001),
        ("one oh two", 102),
        ("nineteen eighty four", None),
        ("many", None),
    ],
)
def test_parse_number_words_handles_cardinals_and_digits(words, value):
    assert parse_number_words(words.split()) == value


def test_meaning_interprets_srgs_literal_tags(parser):
    abnf = '#ABNF 1.0;\nlanguage en; root $s;\n$s = {out.n=1;} $city [twice {out.n=2; out.on=true}] {zip=02134};\n$city = big apple {out="NYC";};'
    assert parser(abnf, "g.gram").parse("big-apple twice").best.meaning == {
        "n": 2,
        "on": True,
        "city": "NYC",
        "zip": "02134",
    }
    literal = "#ABNF 1.0;\nlanguage en; tag-format <semantics/1.0-literals>;\npublic $answer = no way {no};"
    assert parser(literal, "g.gram").parse("no way").best.meaning == {"answer": "no"}


def test_layer_directive_turns_terminals_into_symbols(parser):
    layered = "S -> 'greet' 'name'\n%layer words\ngreet -> 'hi'\nname -> 'S'\n%layer phones\n'hi' -> 'HH' 'AY'\nS -> 'EH' 'S'"
    assert parser(layered).parse("hh ay eh s").best.tree == "(S (greet (hi hh ay)) (name (S eh s)))"


def test_with_list_leaves_other_rules_and_scores_unchanged(grammar):
    base = grammar(
        "S[who=?w] -> 'call' Name[value=?w] [0.3] | 'play' Song [0.7]", lists={"Song": ["jazz"]}
    )
    few = base.with_list("Name", {"Ann Lee": 7, "Bob": 8})
    many = few.with_list("Song", ["rock"]).with_list("Name", [f"name {n}" for n in range(1000)])
    assert Parser(few).parse("call ann lee").best.meaning == {"who": 7}
    assert Parser(many).parse("call name 5").best.meaning == {"who": "name 5"}
    assert (
        Parser(few).parse("play jazz").inside
        == Parser(many).parse("play rock").inside
        == pytest.approx(-0.356675)
    )
    assert not any(
        (
            Parser(many).parse("call bob"),
            Parser(many).parse("play jazz"),
            Parser(base).parse("call bob"),
        )
    )
    assert not Parser(few.with_list("Name", [])).parse("call bob")
    again = many.with_list("Song", ["rock"]).with_list("Name", [f"name {n}" for n in range(1000)])
    assert len(again.network.tables.states) == len(many.network.tables.states)


def test_meaning_accepts_tags_with_vowel_signs(parser):
    parse = parser("public <s> = (a) {कमरा} b {स्थिति=चालू};", "g.gram").parse("a b").best
    assert parse.meaning == {"कमरा": "a", "स्थिति": "चालू"}


def test_meaning_rejects_exponential_growth(parser):
    doubling = parser("S[v=[l=?x, r=?x]] -> S[v=?x] 'a'\nS[v=1] -> 'a'")
    assert doubling.parse("a a").best.meaning == {"v": {"l": 1, "r": 1}}
    with pytest.raises(InputError, match="over the limit"):
        doubling.parse("a " * 50).best.as_dict()
