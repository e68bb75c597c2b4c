import pytest

import semlat
from semlat import InputError, Parser

SISR = "tag-format <semantics/1.0>;"
LITERALS = "tag-format <semantics/1.0-literals>;"


def build_grammar(rules, declarations=SISR, **options):
    text = f"#ABNF 1.0;\nlanguage en; {declarations} root $top;\n{rules}"
    return semlat.Grammar.from_string(text, **options)


def get_meaning(rules, sentence, declarations=SISR, **options):
    return Parser(build_grammar(rules, declarations, **options)).parse(sentence).best.meaning


def evaluate_script(script):
    return get_meaning(f"$top = go {{!{{{script} }}!}};", "go")


# The expected values are those of Node.js.
EXPRESSIONS = [
    ("1 + 2 * 3 - 4 / 8", 6.5),
    ("(1 + 2) * -3 % 4", -1),
    ("10 - 3 - 2", 5),
    ("1 + 2 + 'a' + 1 + 2", "3a12"),
    ("'6' * '7'", 42),
    ("'' + 0.1 * 3", "0.30000000000000004"),
    ("'' + 6 / 2 + true + null + undefined", "3truenullundefined"),
    ("1 + undefined", None),
    ("true + true + null", 2),
    ("[1, [2, 3], null] + ''", "1,2,3,"),
    ("['1' == 1, '1' === 1, null == undefined, null == 0]", [True, False, True, False]),
    ("['10' < '9', '10' < 9, 2 >= 2, undefined <= 1]", [True, False, True, False]),
    ("[0 || 'a', 'b' || 'c', '' && 1, [] && 2, !'0']", ["a", "b", "", 2, False]),
    ("0 ? 'a' : 1 ? 'b' : 'c'", "b"),
    ("[typeof 1, typeof out.none, typeof {}]", ["number", "undefined", "object"]),
    ("[parseInt('08 th', 10), parseFloat('2.50 m'), Number(' 7 '), +'x']", [8, 2.5, 7, None]),
    ("[Math.round(2.5), Math.round(-2.5), Math.floor(-1.5), Math.max(1, '4')]", [3, -2, -2, 4]),
    ("Math.pow(10, 3).toString().length", 4),
    (r"'\u00e9\x41\n\'\uD83D\uDE00'", "éA\n'😀"),
    ("['a b c'.replace(/ /g, ''), 'a b c'.replace(' ', '-')]", ["abc", "a-b c"]),
    ("['abcd'.substring(3, 1), 'abcd'.substr(-3, 2), 'abcd'.slice(-2)]", ["bc", "bc", "cd"]),
    ("['ab'.charAt(1), 'ab'[0], 'ab'.toUpperCase().concat(1, 2)]", ["b", "a", "AB12"]),
    ("'a b'.split(' ').concat(['c'], 'd').join('')", "abcd"),
    ("{a: 1, 'b c': {d: undefined}, 3: []}", {"a": 1, "b c": {}, "3": []}),
    ("{mon: 1, tue: 2}['t' + 'ue']", 2),
]


@pytest.mark.parametrize(("expression", "expected"), EXPRESSIONS)
def test_evaluator_matches_ecmascript(expression, expected):
    assert evaluate_script(f"out.x = {expression};") == {"x": expected}


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("out.a = 1; out.a += 2; out.a *= 3; out.a++", {"a": 10}),
        ("out.a = new Object(); out.a.b = 1; out.c.d.e = 2", {"a": {"b": 1}, "c": {"d": {"e": 2}}}),
        (
            "out = new Array; out.push(1, 2); out.unshift(0); out[4] = 4",
            {"top": [0, 1, 2, None, 4]},
        ),
        ("var a = 2, b\nb = a * a // square\nout.b = b", {"b": 4}),
        ("if (out.a) out.b = 1; else if (1) { out.b = 2; out.c = 3 }", {"b": 2, "c": 3}),
        ("out.a = out.b = {}; out.a.c = 1", {"a": {"c": 1}, "b": {"c": 1}}),
        ("out += 'a'; out += 'b'", {"top": "ab"}),
        ("out.a = rules.none; out.b = rules.none.c; out.d = 1 / 0", {"d": None}),
        ("out.a = ''.__class__; out.b = out.constructor", {}),
    ],
)
def test_evaluator_runs_statements(script, expected):
    assert evaluate_script(script) == expected


ORDER = """
$top = $soup and $sandwich {out.soup.kind = rules.soup.kind; out.soup.size = rules.soup.size;
                            out.sandwich = rules.sandwich; out.text = meta.current().text};
$soup = {out.size = "cup"} a [$size {out.size = rules.size}] $kind {out.kind = rules.kind} soup;
$size = cup of {out = "cup"} | bowl of {out = "bowl"};
$kind = leek | split pea | garden {out = "vegetable"};
$sandwich = $count {out.count = rules.latest()} rolls with $fillings {out.fillings = rules.fillings};
$count = (a couple of | two) {out = 2} | three {out = 3};
$fillings = {out = []} $filling {out.push(rules.filling)} (and $filling {out.push(rules.filling)})<1->;
$filling = ham | egg | cheddar {out = "cheese"};
"""


def test_sisr_builds_nested_meaning_with_slots():
    text = "a bowl of split pea soup and three rolls with egg and cheddar and ham"
    best = Parser(build_grammar(ORDER)).parse(text).best
    assert best.meaning == {
        "soup": {"kind": "split pea", "size": "bowl"},
        "sandwich": {"count": 3, "fillings": ["egg", "cheese", "ham"]},
        "text": text,
    }
    assert {slot.name: slot.text for slot in best.slots} == {
        "soup.kind": "split pea",
        "soup.size": "bowl of",
        "sandwich.count": "three",
        "sandwich.fillings": "egg and cheddar and ham",
        "text": text,
    }


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [("two", 2), ("twenty one", 21), ("two hundred", 200), ("one hundred and twenty two", 122)],
)
def test_sisr_computes_numbers(sentence, expected):
    rules = """$top = $small | $unit {out = 100 * rules.unit} hundred [and $small {out += rules.small}];
    $small = $unit | twenty {out = 20} [$unit {out = out + rules.unit}];
    $unit = one {out = 1} | two {out = 2};"""
    assert list(get_meaning(rules, sentence).values()) == [expected]


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ("$top = to new york;", {"top": "to new york"}),
        ("$top = to $city; $city = new york;", {"city": "new york"}),
        ("$top = $to $city; $to = to {out = 1}; $city = new york {out = 2};", {"city": 2}),
        ("$top = to $city [now {out = 1}]; $city = new york {out.id = 2};", {"id": 2}),
        ("$top = to $city {out.a = 1}; $city = new york {out.id = 2};", {"a": 1}),
        ("$top = $to $GARBAGE; $to = to;", {"to": "to"}),
        ("$top = {out.a = rules.to} $to new york; $to = to;", {}),
        ("$top = $b {out = rules.to}; $b = $to new york; $to = to;", {}),
        (
            "$top = $w<3> {out = rules.w + meta.latest().text}; $w = to|new|york;",
            {"top": "yorkyork"},
        ),
        ("$top = to $c {out = meta.c.text}; $c = new york {out = 1};", {"top": "new york"}),
        ("$top = {var n = 1} to $c {out = n}; $c = new york {var n = 2};", {"top": 1}),
        ("$top = to $c {$.a = $c; $.b = $$}; $c = new york {$ = 1};", {"a": 1, "b": 1}),
        ("$top = to {to} $c {out.a = rules.c}; $c = new york;", {"to": "to", "a": "new york"}),
    ],
)
def test_sisr_scopes_and_default_values(rules, expected):
    assert get_meaning(rules, "to new york") == expected


def test_sisr_reads_global_declarations():
    rules = "$top = $day {out.n = days[rules.day] + base}; $day = monday | tuesday;"
    header = SISR + " {!{var days = {monday: 1, tuesday: 2} }!}; {var base = 10};"
    assert get_meaning(rules, "tuesday", header) == {"n": 12}


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [("fine", "fine"), ("sure", "ok"), ("sure not", 'a "no"\t'), ("say out", "out=1")],
)
def test_literal_tags_assign_strings(sentence, expected):
    rules = r"""$top = $reply; $reply = fine | sure { ok } [not {a "no"\t}] | say out {out=1};"""
    assert get_meaning(rules, sentence, LITERALS) == {"reply": expected}


def test_sisr_applies_without_declaration_if_a_tag_computes():
    rules = "$top = $a $b %s; $a = one {out = 1}; $b = two {out = 2};"
    assert get_meaning(rules % "", "one two", "") == {"a": 1, "b": 2}
    assert get_meaning(rules % "{out.sum = rules.a + rules.b}", "one two", "") == {"sum": 3}


def test_sisr_reads_lists_and_builtin_types():
    rules = """$top = $name {out.who = rules.name} $<builtin:number> {out.n = rules.number + 1}
        $<builtin:text> {out.note = rules.latest()};"""
    meaning = get_meaning(rules, "ann twenty one call Back", lists={"name": {"Ann": 7}})
    assert meaning == {"who": 7, "n": 22, "note": "call Back"}


def test_sisr_reads_rules_of_other_files(write_file, parser):
    write_file("city.gram", '#ABNF 1.0;\nroot $city;\npublic $city = big apple {out="NYC"};')
    xml = """<grammar version="1.0" root="top" tag-format="semantics/1.0"><tag>var n = 2;</tag>
    <rule id="top"><ruleref uri="city.gram"/><tag>out.a = rules.latest()</tag>
    <ruleref uri="city.gram#city"/><tag>out.b = n &lt; 3 &amp;&amp; rules.city</tag></rule></grammar>"""
    best = parser(xml, "g.grxml").parse("big apple big apple").best
    assert best.meaning == {"a": "NYC", "b": "NYC"}


def test_sisr_survives_save_and_targets(tmp_path):
    build_grammar(ORDER).save(tmp_path / "saved.fcfg")
    saved = semlat.load_grammar(tmp_path / "saved.fcfg")
    text = "a garden soup and two rolls with ham and egg"
    expected = get_meaning(ORDER, text)
    assert expected["soup"] == {"kind": "vegetable", "size": "cup"}
    for target in ("soup", "soup[size=cup]", "kind[kind=vegetable]", "sandwich[count=?x]"):
        assert Parser(saved.with_target(target)).parse(text).best.meaning == expected
    assert not Parser(saved.with_target("top[kind=vegetable]")).parse(
        text.replace("garden", "leek")
    )


@pytest.mark.parametrize(
    ("tag", "cause"),
    [
        ("out = eval('1')", "the function eval"),
        ("while (true) out++", "`while`"),
        ("out = new Date()", "the function Date"),
        ("out = rules.a.sort()", "the method sort"),
        ("out = process.env", "process is not declared"),
        ("out = 'a'.replace(/(a+)+b/, '')", "expected an expression"),
        ("out = parseInt('11', 2)", "radix"),
    ],
)
def test_load_grammar_names_unsupported_tag(caplog, tag, cause):
    meaning = get_meaning(f"$top = go\n{{{tag}}};", "go")
    assert meaning == {"tags": [tag]}
    (message,) = caplog.messages
    assert f"line 4: the tag {{{tag}}} is outside" in message
    assert cause in message


@pytest.mark.parametrize(
    "script",
    [
        "out = " + "(" * 5000 + "1" + ")" * 5000,
        "out = " + "[" * 5000,
        "out = " + "-!" * 5000 + "1",
        "out = 1" + " + 1" * 5000,
        "out" + ".a" * 5000 + " = 1",
        "if (1) " * 5000 + "out = 1",
        "out = 1e999",
    ],
    ids=range(7),
)
def test_load_grammar_refuses_tag_past_limit(script):
    with pytest.raises(InputError, match=r"line 3.*past the limit"):
        build_grammar(f"$top = go {{{script}}};")


@pytest.mark.parametrize(
    "script",
    [
        "out = 'ab';" + "out += out;" * 64,
        "out = 2;" + "out *= out;" * 64,
        "out = [1];" + "out = out.concat(out);" * 64,
        "out = [1];" + "out = [out, out];" * 64,
        "out = [];" + "out = [out, out];" * 64 + "out += ''",
        "out = 'a a';" + "out = out.replace(/ /g, out);" * 64,
        "out.self = out",
        "out = []; out[1e12] = 1",
    ],
    ids=range(8),
)
def test_evaluator_refuses_value_past_limit(script):
    with pytest.raises(InputError, match="past the limit"):
        evaluate_script(script)


def test_evaluator_handles_deep_recursion():
    rules = "$top = go {out = 1} | $top go {out = rules.top + 1};"
    assert get_meaning(rules, "go " * 2000) == {"top": 2000}
