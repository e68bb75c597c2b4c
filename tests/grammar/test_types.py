"""Built-in types: seeded properties of every form, ranges, and invalid input."""

import datetime
import itertools
import json
import pickle
import random
import re
from functools import cache

import pytest
from num2words import num2words

import semlat
from semlat import Grammar, InputError
from semlat.grammar.automaton import build_automaton
from semlat.grammar.language import Language
from semlat.grammar.types.definitions import DEFINITIONS
from semlat.grammar.types.intervals import Term, merge_intervals, solve_sum
from semlat.lattice import Result, from_hypotheses

TODAY = datetime.date(2031, 12, 30)  # a Tuesday, before a leap year
VALUE_COUNT = 25
NATO = (
    "alpha bravo charlie delta echo foxtrot golf hotel india juliet kilo lima mike november "
    "oscar papa quebec romeo sierra tango uniform victor whiskey x-ray yankee zulu"
)


@cache
def load_parser(uri, today=TODAY):
    return semlat.Parser(Grammar.from_string(f"public <s> = <builtin:{uri}> {{v}};", today=today))


def parse_value(uri, text, **options):
    parse = load_parser(uri, **options).parse(text).best
    return parse.meaning["v"] if parse else None


def say_digits(digits, zero="zero"):
    return " ".join(num2words(digit) for digit in digits).replace("zero", zero)


def draw_magnitude(rng, max_digits):
    return rng.randrange(10 ** rng.randint(1, max_digits))


def generate_number(rng):
    value = draw_magnitude(rng, 12)
    words = num2words(value)
    forms = [words, words.replace(" and ", " "), str(value), f"{value:,}"]
    forms.append(re.sub("^one (?=hundred|thousand|.illion)", "a ", words))
    return value, forms


def generate_ordinal(rng):
    value = draw_magnitude(rng, 6) + 1
    return value, [num2words(value, to="ordinal"), num2words(value, to="ordinal_num")]


def generate_decimal(rng):
    sign = rng.choice(["", "-"])
    integer = draw_magnitude(rng, 6)
    fraction = str(rng.randint(1, 999)).zfill(rng.randint(1, 4))
    numeral = f"{sign}{integer}.{fraction}"
    words = f"{sign and 'negative'} {num2words(integer)} point {say_digits(fraction, 'oh')}"
    forms = [numeral, f"{sign}{integer:,}.{fraction}", words]
    return float(numeral), forms + [num2words(numeral)] * (integer > 0)


def generate_currency(rng):
    sign, code = rng.choice([("$", "USD"), ("€", "EUR"), ("£", "GBP")])
    cents = draw_magnitude(rng, 8)
    words = num2words(cents, to="currency", currency=code).replace("pounds sterling", "pounds")
    words = words.replace("pound sterling", "pound")
    forms = [words, f"{sign}{cents / 100:,.2f}", f"{cents / 100:.2f}{sign}"]
    forms.append(re.sub(r"(dollars?|euro|pounds?),", r"\1 and", words))
    return {"amount": cents / 100, "currency": code}, forms


def generate_digits(rng, length=None):
    digits = "".join(rng.choices("0123456789", k=length or rng.randint(1, 12)))
    pairs = re.findall("..?", digits)
    in_pairs = [num2words(x) if "0" not in x else say_digits(x) for x in pairs]
    doubled = re.sub(r"\b(\w+) \1\b", r"double \1", say_digits(digits, "oh"))
    forms = [digits, " ".join(pairs), "-".join(pairs), say_digits(digits), doubled]
    return digits, [*forms, " ".join(in_pairs)]


def generate_phone(rng):
    digits, forms = generate_digits(rng, 10)
    groups = digits[:3], digits[3:6], digits[6:]
    return digits, [*forms, "-".join(groups), ".".join(groups), "({}) {}-{}".format(*groups)]


def generate_code(rng):
    code = "".join(rng.choices("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789", k=rng.randint(2, 7))) + "7"
    nato = {word[0].upper(): word for word in NATO.split()}
    spoken = " ".join(nato.get(x) or num2words(x) for x in code)
    return code, [code, spoken, " ".join(code), "-".join(code)]


def generate_time(rng):
    time = datetime.time(rng.randrange(24), rng.choice([0, 5, 15, 30, 45, rng.randrange(60)]))
    hour = time.hour % 12 or 12
    letter = "ap"[time.hour // 12]
    minute = ("oh " * (time.minute < 10) + num2words(time.minute)) if time.minute else ""
    forms = [
        f"{num2words(hour)} {minute} {letter} m",
        f"{hour}:{time:%M} {letter}.m.",
        f"{hour}.{time:%M} {letter.upper()}M",
        f"{time:%I:%M}{letter}m",
        f"{time:%H:%M}",
    ]
    day_part = ("in the morning", "in the afternoon", "in the evening")[
        (time.hour >= 12) + (time.hour >= 17)
    ]
    if time.minute:
        forms.append(f"{num2words(time.minute)} minutes past {num2words(hour)} {day_part}")
    if time.minute > 30:
        forms.append(f"{num2words(60 - time.minute)} to {num2words(hour % 12 + 1)} {day_part}")
    return f"{time:%H:%M}", forms


def generate_date(rng):
    offset = rng.choice([rng.randrange(1, 365), rng.randrange(-40_000, 20_000)])
    date = TODAY + datetime.timedelta(offset)
    day = num2words(date.day, to="ordinal")
    forms = [
        f"{date:%B} {day} {num2words(date.year, to='year')}",
        f"the {day} of {date:%B} {date.year}",
        f"{date:%B} {date.day}, {date.year}",
        f"{num2words(date.day, to='ordinal_num')} {date:%B %Y}",
        date.isoformat(),
    ]
    if 0 < offset < 365:
        forms += [f"{date:%B} {day}", f"{date:%A, %B} {date.day}", f"in {num2words(offset)} days"]
    return date.isoformat(), forms


def generate_duration(rng):
    limits = {"days": 400, "hours": 24, "minutes": 60, "seconds": 60}
    units = [unit for unit in limits if rng.random() < 0.5] or ["minutes"]
    counts = {unit: rng.randrange(1, limits[unit]) for unit in units}
    forms = [
        separator.join(f"{say(count)} {unit}" for unit, count in counts.items())
        for separator in (" ", " and ")
        for say in (str, num2words)
    ]
    return int(datetime.timedelta(**counts).total_seconds()), forms


def generate_boolean(rng):
    return rng.choice([(True, ["Yes.", "yeah, that's right"]), (False, ["No!", "nope", "wrong"])])


@pytest.mark.parametrize("name", DEFINITIONS)
def test_type_gives_one_value_for_every_form(name):
    rng = random.Random(name)
    for _ in range(VALUE_COUNT):
        expected, forms = globals()[f"generate_{name}"](rng)
        for form in forms:
            value = parse_value(name, form)
            assert (value, type(value)) == (expected, type(expected)), form


@pytest.mark.parametrize(
    ("uri", "text", "expected"),
    [
        ("number", "fifteen hundred", 1500),
        ("number", "twenty five hundred and six", 2506),
        ("number", "1.5 million", 1_500_000),
        ("number", "minus five", None),
        ("number?min=-10", "minus five", -5),
        ("number?min=-10", "-11", None),
        ("number", "1.5", None),
        ("number", "9:45", None),
        ("number", "$12", None),
        ("grammar/number?max=5", "five", 5),
        ("decimal", "two and a half", 2.5),
        ("decimal", ".25", 0.25),
        ("decimal", "-.5", -0.5),
        ("decimal", "(-5)", -5),
        ("decimal", "\u20135", -5),
        ("decimal", "...5", 5),
        ("currency", "-$5", None),
        ("decimal?min=0.5;max=2.5", "two point five", 2.5),
        ("decimal?min=0.5;max=2.5", "two point five oh one", None),
        ("digits", "double oh seven", "007"),
        ("digits", "twenty five", "25"),
        ("digits", "20 5", "205"),
        ("digits", "9.45", None),
        ("digits", "one hundred five", None),
        ("digits?length=3", "twenty five", None),
        ("digits?length=3", "1234", None),
        ("phone", "one eight hundred five five five one two one two", "18005551212"),
        ("phone", "+44 20 7946 0123", "+442079460123"),
        ("phone", "five five five", None),
        ("code?length=4", "b as in bravo double a nine", "BAA9"),
        ("currency", "fifty cents", {"amount": 0.5, "currency": "USD"}),
        ("currency", "€0.50", {"amount": 0.5, "currency": "EUR"}),
        ("currency", "1984", {"amount": 1984, "currency": "USD"}),
        ("currency", "twelve fifty", None),
        ("currency", "five pounds and ten cents", None),
        ("currency?currency=CAD", "$5", {"amount": 5, "currency": "CAD"}),
        ("currency?currency=EUR", "$0.50", None),
        ("currency?max=99.99", "a hundred dollars", None),
        ("time", "quarter to ten", "09:45"),
        ("time", "quarter to one", "12:45"),
        ("time", "ten to midnight", "23:50"),
        ("time", "half past twelve at night", "00:30"),
        ("time", "oh nine hundred hours", "09:00"),
        ("time", "10-15", None),
        ("time", "25:00", None),
        ("time", "nine sixty", None),
        ("time", "thirteen p m", None),
        ("time?min=09:00;max=17:00", "three thirty", "15:30"),
        ("time?min=09:00;max=17:00", "three thirty a m", None),
        ("time?min=22:00;max=02:00", "eleven", "23:00"),
        ("date", "tomorrow", "2031-12-31"),
        ("date", "tuesday", "2032-01-06"),
        ("date", "this tuesday", "2031-12-30"),
        ("date", "last tuesday", "2031-12-23"),
        ("date", "the second", "2032-01-02"),
        ("date", "february twenty ninth", "2032-02-29"),
        ("date", "February 29, 2000", "2000-02-29"),
        ("date", "February 29, 1900", None),
        ("date", "30 February", None),
        ("date", "2031-04-31", None),
        ("date", "monday december thirty first", None),
        ("date", "3/4/2032", None),
        ("date", "25/4/2032", "2032-04-25"),
        ("date?max=2031-12-30", "may first", "2031-05-01"),
        ("date?max=2031-12-30", "tomorrow", None),
        ("duration", "an hour and a half", 5400),
        ("duration", "1.5 days", 129_600),
        ("duration?max=3600", "ninety minutes", None),
    ],
)
def test_type_gives_expected_value(uri, text, expected):
    assert parse_value(uri, text) == expected


@pytest.mark.parametrize(
    ("uri", "is_valid"),
    [
        ("number?min=-1234;max=56789", lambda value: -1234 <= value <= 56789),
        ("ordinal?min=17;max=1203", lambda value: 17 <= value <= 1203),
        ("decimal?min=-0.25;max=12.5", lambda value: -0.25 <= value <= 12.5),
        ("currency?min=0.75;max=250.5", lambda value: 0.75 <= value["amount"] <= 250.5),
        ("duration?min=90;max=100000", lambda value: 90 <= value <= 100_000),
        ("time?min=09:10;max=17:40", lambda value: "09:10" <= value <= "17:40"),
        ("date?min=2031-12-20;max=2032-03-01", lambda value: "2031-12-20" <= value <= "2032-03-01"),
        ("date", datetime.date.fromisoformat),
        ("digits?minlength=3;maxlength=5", lambda value: 3 <= len(value) <= 5),
        ("code?minlength=4", lambda value: len(value) >= 4),
    ],
)
def test_range_keeps_exactly_the_sentences_with_valid_values(uri, is_valid):
    def sample_texts(sampled_uri):
        sentences = Language(load_parser(sampled_uri).grammar).sample_sentences(seed=1)
        return [" ".join(words) for words in itertools.islice(sentences, 120)]

    for text in sample_texts(uri):
        assert is_valid(parse_value(uri, text)), text
    name = uri.partition("?")[0]
    for text in sample_texts(name):
        if is_valid(value := parse_value(name, text)):
            assert parse_value(uri, text) == value, text


def test_solve_sum_matches_brute_force():
    rng = random.Random(0)
    for _ in range(100):
        terms = [Term(rng.choice([-7, -1, 1, 3, 10]), 0, rng.randint(0, 5)) for _ in range(3)]
        sums = {rng.randint(-30, 60) for _ in range(40)}
        solutions = [
            values
            for sets in solve_sum(terms, merge_intervals((x, x) for x in sums))
            for ranges in itertools.product(*sets)
            for values in itertools.product(*(range(low, high + 1) for low, high in ranges))
        ]
        assert sorted(solutions) == [
            values
            for values in itertools.product(*(range(term.high + 1) for term in terms))
            if sum(term.coefficient * x for term, x in zip(terms, values, strict=True)) in sums
        ]


def test_date_uses_system_date_without_today():
    before = datetime.date.today()
    value = parse_value("date", "today", today=None)
    assert value in (before.isoformat(), datetime.date.today().isoformat())


def test_date_order_follows_region():
    for locale, expected in (("en-US", "2032-03-04"), ("en_GB", "2032-04-03")):
        grammar = Grammar.from_string(
            f"#JSGF V1.0 UTF-8 {locale};\npublic <s> = <builtin:date> {{v}};"
        )
        assert semlat.Parser(grammar).parse("3/4/2032").best.meaning == {"v": expected}


def test_digits_takes_long_string():
    assert parse_value("digits", "one two " * 400) == "12" * 400


def test_type_survives_saving_and_pickling(tmp_path):
    text = "S[when=?d] -> 'on' Day[value=?d]\n%builtin Day date?min=2031-01-01"
    grammar = Grammar.from_string(text, today=TODAY)
    grammar.save(tmp_path / "saved.fcfg")
    for copy in (semlat.load_grammar(tmp_path / "saved.fcfg"), pickle.loads(pickle.dumps(grammar))):
        assert semlat.Parser(copy).parse("on friday").best.meaning == {"when": "2032-01-02"}


@pytest.mark.parametrize(
    ("name", "value", "accepted", "rejected"),
    [
        ("time", "'15:30'", "half past three in the afternoon", "3:30 am"),
        ("currency", "[amount=12.5]", "$12.50", "twelve dollars"),
        ("date", "'2031-12-31'", "tomorrow", "today"),
        ("digits", "'0787'", "oh seven eight seven", "787"),
        ("boolean", "true", "yeah", "nope"),
    ],
)
def test_target_selects_value_of_type(name, value, accepted, rejected):
    grammar = Grammar.from_string(f"S[v=?v] -> T[value=?v]\n%builtin T {name}", today=TODAY)
    parser = semlat.Parser(grammar.with_target(f"S[v={value}]"))
    assert parser.parse(accepted)
    assert not parser.parse(rejected)


def test_lattice_search_reads_written_forms():
    grammar = Grammar.from_string(
        "public <s> = pay <builtin:currency> {sum} at <builtin:time> {at};"
    )
    texts = ["Pay $12.50 at 9.45 AM.", "pay twelve dollars at nine"]
    lattice = from_hypotheses("u", texts, {"score": [-1.0, -9.0]})
    result = Result.from_best_path(semlat.Recogniser(grammar).constrain(lattice))
    assert result.meaning == {"sum": {"amount": 12.5, "currency": "USD"}, "at": "09:45"}


@pytest.mark.parametrize("search", ["chart", "finite-state", "delve"])
def test_search_stays_within_range(search):
    grammar = load_parser("number?max=20").grammar
    lattice = from_hypotheses("u", ["fifty", "fifteen"], {"score": [-1.0, -2.0]})
    recogniser = semlat.Recogniser(grammar, search=search, threshold=0)
    assert Result.from_best_path(recogniser.constrain(lattice)).meaning == {"v": 15}


@pytest.mark.parametrize("name", DEFINITIONS)
def test_type_expands_to_automaton(name):
    assert build_automaton(load_parser(name).grammar.network, 50_000)


def test_parse_command_takes_today(cli, write_file):
    grammar = write_file("g.gram", "public <s> = <builtin:date> {v};")
    run = cli("parse", "--grammar", grammar, "--today", "2031-12-31", write_file("in", "tomorrow"))
    assert json.loads(run.out)["meaning"] == {"v": "2032-01-01"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\npublic <s> = <builtin:curency>;", "line 2.*the nearest is currency"),
        ("public <s> =\n\n<builtin:digits?lenght=4>;", "line 3.*the nearest is length"),
        ("S -> T\n%builtin T tiem", "line 2.*the nearest is time"),
        ("public <s> = <builtin:digits?length=0>;", r"length must be an integer in \[1, 64\]"),
        ("public <s> = <builtin:digits?length>;", "name=value"),
        ("public <s> = <builtin:number?min=5;max=1>;", "min must be at most max"),
        ("public <s> = <builtin:ordinal?max=0>;", "no value of ordinal"),
        ("public <s> = <builtin:time?min=24:00>;", "min must be a time"),
        ("public <s> = <builtin:date?today=2031-02-30>;", "today must be a date"),
        ("public <s> = <builtin:currency?currency=XYZ>;", "one of AUD, CAD"),
        ("#JSGF V1.0 UTF-8 de;\npublic <s> = <builtin:number>;", "line 2.*language de"),
        ("#ABNF 1.0;\nlanguage de-DE; root $s; $s = $<builtin:number>;", "language de-DE"),
        (
            '<grammar version="1.0" xml:lang="de" root="s"><rule id="s">'
            '<ruleref uri="builtin:number"/></rule></grammar>',
            "language de",
        ),
        ("%language de\nS -> N\n%number N 0 9", "line 3.*language de"),
        ("S -> N\n%number N 0 9\n%language de", "must come before"),
    ],
)
def test_invalid_type_raises_located_error(text, message):
    with pytest.raises(InputError, match=message):
        Grammar.from_string(text)


def test_user_language_gives_values_ranges_and_written_forms(tmp_path, monkeypatch):
    (tmp_path / "nl").mkdir()
    (tmp_path / "nl/number.fcfg").write_text(
        "Number -> Cardinal\n"
        "Cardinal -> Unit | Tens {10*$1} | Unit 'en' Tens {$1 + 10*$2}\n"
        "Unit -> 'een' {1} | 'twee' {2} | 'drie' {3}\n"
        "Tens -> 'twintig' {2} | 'dertig' {3}\n"
    )
    monkeypatch.setenv("SEMLAT_TYPES_PATH", str(tmp_path))
    text = "#JSGF V1.0 UTF-8 nl-BE;\npublic <s> = <builtin:number?max=31> {n};"
    parser = semlat.Parser(Grammar.from_string(text))
    assert parser.parse("drie en twintig").best.meaning == {"n": 23}
    assert parser.parse("31").best.meaning == {"n": 31}
    assert not any(map(parser.parse, ["twee en dertig", "three", "1,5"]))
    with pytest.raises(InputError, match="nl-BE has no type time"):
        Grammar.from_string(text.replace("number?max=31", "time"))


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("Number -> Missing", "Missing, which has no rules"),
        ("Number -> Number 'x' | 'x'", "left-recursive"),
        ("Number -> 'x' {2*$1}", "must be a sum"),
    ],
)
def test_invalid_language_file_raises_error(tmp_path, monkeypatch, rules, message):
    (tmp_path / "xx").mkdir()
    (tmp_path / "xx/number.fcfg").write_text(rules)
    monkeypatch.setenv("SEMLAT_TYPES_PATH", str(tmp_path))
    with pytest.raises(InputError, match=message):
        Grammar.from_string("public <s> = <builtin:number?language=xx>;")
