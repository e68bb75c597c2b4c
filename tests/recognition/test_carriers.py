"""Fillers, carrier phrases, corrections and written forms, through every kind of input."""

from functools import cache

import numpy as np
import pytest

import semlat
from ctc_frames import LETTERS, build_silence_frames, build_text_frames, build_token_frames
from semlat import CtcRecogniser, Grammar, Recogniser, Result, Speller
from semlat.lattice import from_hypotheses

DAYS = "(monday | tuesday | thursday) {v}"
AMOUNT = "<builtin:number?max=999> {v}"
PIN = "<builtin:digits?length=3> {v}"
TIME = "<builtin:time?min=12:00;max=18:00> {v}"
SWITCH = "(open | up | right | lock the door) {v}"
ROUTES = ["text", "nbest", "characters"]
WRITTEN_TOKENS = ["<blk>", "▁", *"abcdefghijklmnopqrstuvwxyz'0123456789$.,:-APM"]


@cache
def load_grammar(expansion):
    return Grammar.from_string(f"public <s> = {expansion};")


@cache
def load_ctc_recogniser(expansion, is_punctuating=False):
    tokens = [*WRITTEN_TOKENS, "▁the"] if is_punctuating else LETTERS
    return CtcRecogniser(load_grammar(expansion), Speller(tokens))


def rescore(expansion, scores):
    lattice = from_hypotheses("u", list(scores), {"score": list(scores.values())})
    return Result.from_best_path(Recogniser(load_grammar(expansion)).constrain(lattice))


def build_written_frames(text):
    """`?` is a "u" that is nearly an "e"."""
    tokens = [("u", "e") if x == "?" else x for x in f" {text}".replace(" ", "▁")]
    return build_token_frames([*WRITTEN_TOKENS, "▁the"], *tokens)


def recognise(route, expansion, text, alternative="nothing"):
    """Return the slot `v`, or None. An N-best list also has `alternative`, 3 nats lower."""
    if route == "text":
        parse = semlat.Parser(load_grammar(expansion)).parse(text).best
        return parse and parse.meaning["v"]
    if route == "nbest":
        return rescore(expansion, {text: -1.0, alternative: -4.0}).meaning.get("v")
    frames = build_text_frames(text.replace(",", ""))
    return load_ctc_recogniser(expansion)(frames).meaning.get("v")


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("expansion", "text", "expected"),
    [
        (AMOUNT, "uh, the amount is one hundred, um, twenty please", 120),
        (AMOUNT, "hold on a moment the total is fifty thank you", 50),
        (AMOUNT, "okay it's ninety", 90),
        (DAYS, "i would like that for tuesday", "tuesday"),
        (DAYS, "yes, monday would be great", "monday"),
        (PIN, "my fon nuber is oh, uh, seven eight", "078"),
        (TIME, "um at three thirty", "15:30"),
        (SWITCH, "please lock the, uh, door", "lock the door"),
    ],
)
def test_carriers_cause_no_rejection(route, expansion, text, expected):
    assert recognise(route, expansion, text) == expected


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("expansion", "text", "sentence"),
    [
        (DAYS, "monday, no, tuesday", "monday"),
        (DAYS, "monday, uh, tuesday", "monday"),
        (DAYS, "not monday", "monday"),
        (DAYS, "uh the day is not monday please", "monday"),
        (DAYS, "the problem is monday", "monday"),
        (DAYS, "monday, sorry", "monday"),
        (AMOUNT, "fifteen, sorry, fifty", "fifteen"),
        (AMOUNT, "i don't think the amount is fifty", "fifty"),
        (AMOUNT, "the amount isn't fifty", "fifty"),
        (AMOUNT, "the wrong number is fifty", "fifty"),
        (AMOUNT, "the amount is two thousand, uh, fifty", "fifty"),
        (AMOUNT, "the amount is twenty point five", "twenty"),
        (AMOUNT, "minus twenty", "twenty"),
        (PIN, "oh seven eight seven", "seven eight seven"),
        (PIN, "for seven eight seven", "seven eight seven"),
        (PIN, "seven eight seven oh", "seven eight seven"),
        (PIN, "my number is seven eight", "oh seven eight"),
        (TIME, "three thirty a m", "three thirty p m"),
        ("(monday we close early) {v}", "on monday we close early", "monday we close early"),
        (SWITCH, "it is open", "open"),
        (SWITCH, "the price is right", "right"),
        (SWITCH, "please don't, uh, lock the door", "lock the door"),
    ],
)
def test_carriers_hide_no_change_of_meaning(route, expansion, text, sentence):
    assert recognise(route, expansion, text, sentence) is None


def test_parse_skips_no_repetition_of_first_word():
    assert recognise("text", "(okay okay) {v}", "okay okay okay") is None


def test_parse_indexes_slots_among_all_words():
    parse = (
        semlat.Parser(load_grammar(AMOUNT)).parse("Uh, [noise] it's 100 and, um, five, thanks").best
    )
    (slot,) = parse.slots
    assert (slot.value, slot.text) == (105, "100 and um five")
    assert (slot.begin, slot.end, len(parse.words)) == (2, 6, 7)


@pytest.mark.parametrize("route", ROUTES)
def test_grammar_keeps_its_own_carrier_words(route):
    expansion = "(/1/ please {v=polite} | /9/ <NULL> {v=plain}) go"
    assert recognise(route, expansion, "uh please go") == "polite"


def test_lattice_competitor_with_carriers_lowers_confidence():
    scores = {"it's monday please": 0.0, "uh thursday please": -0.1}
    assert rescore(DAYS, scores).understanding.confidence < 0.55


def test_ctc_skips_only_carriers_outside_the_sentence():
    result = load_ctc_recogniser(f"my number is {PIN}")(
        build_text_frames("my savings number is one two three")
    )
    assert result.understanding.reason == "extra words"


def test_ctc_accepts_pause_within_number():
    parts = build_text_frames("one hundred "), build_silence_frames(3), build_text_frames("twelve")
    assert load_ctc_recogniser(AMOUNT)(np.concatenate(parts)).meaning == {"v": 112}


@pytest.mark.parametrize(
    ("first", "expected"), [("one hundred ", [{"v": 112}]), ("two thousand and ", [{}, {}])]
)
def test_stream_never_cuts_number_at_pause(first, expected):
    stream = semlat.FrameStream(load_ctc_recogniser(AMOUNT))
    parts = build_text_frames(first), build_silence_frames(1.8), build_text_frames("twelve")
    results = stream.feed(np.concatenate(parts)) + stream.finish()
    assert [result.meaning for result in results] == expected


PAYMENT = "transfer <builtin:currency?max=2000> {sum} before <builtin:time> {time}"


@pytest.mark.parametrize(
    ("text", "amount"),
    [
        ("transfer $12.50 before 9.45 AM.", 12.5),
        ("uh, transfer 1,500 dollars before 9:45 a.m.", 1500),
        ("transf?r $12.50 before 9.45 AM", 12.5),
        ("transfer $2,500 before 9.45 AM", None),
        ("transfer -12 dollars before 9.45 AM", None),
    ],
)
def test_ctc_reads_written_forms(text, amount):
    result = load_ctc_recogniser(PAYMENT, True)(build_written_frames(text))
    expected = {"sum": {"amount": amount, "currency": "USD"}, "time": "09:45"} if amount else {}
    assert result.meaning == expected


def test_ctc_gives_written_word_its_times_and_doubt():
    recogniser = load_ctc_recogniser(AMOUNT, True)
    frames = build_written_frames("um 15")
    (word,) = recogniser(frames).words
    digit_frames = np.flatnonzero(frames.argmax(axis=1) == WRITTEN_TOKENS.index("5"))
    assert word.word == "15"
    assert word.end == pytest.approx((digit_frames[0] + 1) * recogniser.frame_shift)
    frames[digit_frames, WRITTEN_TOKENS.index("6")] = frames[digit_frames].max(axis=1) - 0.01
    assert recogniser(frames).understanding.confidence < 0.55


def test_capitals_are_letters_only_beside_other_characters():
    parser = semlat.Parser(load_grammar("<builtin:code> {v}"))
    assert parser.parse("OK, ABC 123").best.meaning == {"v": "ABC123"}
    assert not parser.parse("HELLO")
