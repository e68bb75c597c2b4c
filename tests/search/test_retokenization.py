import itertools

import numpy as np
import pytest

import semlat
from semlat.grammar.model import Errors
from semlat.grammar.types.builtin_type import parse_number_words
from semlat.grammar.types.written_forms import verbalize_word
from semlat.lattice import Result, from_hypotheses, n_best
from semlat.lattice.build import END, Graph, build_lattice

DOSE = "give <builtin:number?min=1;max=2000> {count} milligrams"
LIGHTS = "(打开 | 关闭) {action} (厨房 | 主 卧室) {room} 的 灯"


@pytest.fixture
def build_grammar(tmp_path):
    def build(expansion):
        path = tmp_path / "test.gram"
        path.write_text(f"#JSGF V1.0;\ngrammar test;\npublic <s> = {expansion};", encoding="utf-8")
        return semlat.load_grammar(path)

    return build


def build_nbest(scores_by_text):
    hypotheses = [text.split() for text in scores_by_text]
    return from_hypotheses("u", hypotheses, {"score": list(scores_by_text.values())})


def generate_segmentations(text):
    for separators in itertools.product(("", " "), repeat=len(text) - 1):
        yield "".join(itertools.chain(*zip(text, (*separators, ""), strict=True)))


@pytest.mark.parametrize(
    ("expansion", "text", "expected"),
    [
        (DOSE, "give 15 milligrams", {"count": 15}),
        (DOSE, "Give 1,500 milligrams.", {"count": 1500}),
        (DOSE, "give 15. milligrams", {"count": 15}),
        (DOSE, "give twenty-one milligrams", {"count": 21}),
        (DOSE, "give 15-milligrams", {"count": 15}),
        (DOSE, "give 2 thousand milligrams", {"count": 2000}),
        (DOSE, "give 2001 milligrams", None),
        (DOSE, "give 0 milligrams", None),
        (DOSE, "give -15 milligrams", None),
        (DOSE, "give 1.5 milligrams", None),
        (DOSE, "give .5 milligrams", None),
        (DOSE, "give 1,5 milligrams", None),
        (DOSE, "give 20 5 milligrams", None),
        (DOSE, "give 20-5 milligrams", None),
        ("<builtin:number> {a} <builtin:number> {b}", "25", None),
        ("<builtin:number> {a} <builtin:number> {b}", "20 5", {"a": 20, "b": 5}),
        ("<builtin:number?min=0;max=9> {digit}+", "407", {"digit": [4, 0, 7]}),
        ("agent ((oh | seven)+) {code}", "agent 007", {"code": "oh oh seven"}),
        ("(a hundred and five | twenty-one) {n}", "105", {"n": "a hundred and five"}),
        ("(a hundred and five | twenty-one) {n}", "21", {"n": "twenty-one"}),
        ("(minus two point five) {n}", "-2.5", {"n": "minus two point five"}),
        ("channel 4 | volume <builtin:number> {n}", "volume 4", {"n": 4}),
        ("<builtin:number> {n} <builtin:text> {t}", "21 Jump 5 121", {"n": 21, "t": "Jump 5 121"}),
        ("<builtin:number> {n} <builtin:text> {t}", "21", None),
        (
            "(Lock | unlock) {a} <builtin:text> {t}",
            "LOCK Ann's DOOR",
            {"a": "Lock", "t": "Ann's DOOR"},
        ),
        (LIGHTS, "关闭\uff0c主卧室的灯\uff01", {"action": "关闭", "room": "主卧室"}),
        (LIGHTS, "不打开厨房的灯", None),
        ("调到 <builtin:number> {n} 度", "调到26度。", {"n": 26}),
        ("播放 <builtin:text> {t} 的歌", "播放周杰 伦的 歌", {"t": "周杰伦"}),
        ("打开 (iPad | 3号门) {x}", "打开 3 号 门", {"x": "3号门"}),
        ("播放 <builtin:text> {t} | <builtin:number>", "播放第5交响曲", {"t": "第5交响曲"}),
        ("播放 <builtin:text> {t} 的歌", "播放Taylor Swift的歌", {"t": "Taylor Swift"}),
        ("打开 (iPad | 3号门) {x}", "打开IPAD", {"x": "iPad"}),
        ("(テレビ | ラジオ) {x} を つけて", "テレビをつけて", {"x": "テレビ"}),
        ("(เปิด | ปิด) {x} ไฟ", "ปิดไฟ", {"x": "ปิด"}),
    ],
)
def test_parser_gives_same_meaning_for_text_and_lattice(build_grammar, expansion, text, expected):
    grammar = build_grammar(expansion)
    parser = semlat.Parser(grammar)
    lattice = build_nbest({text: 0.0})
    for parse in (
        parser.parse(text).best,
        parser.find_best_parse(text.split()),
        parser.parse(lattice).best,
    ):
        assert (parse and parse.meaning) == expected
    result = Result.from_best_path(semlat.Recogniser(grammar).constrain(lattice))
    assert result.text == text
    assert (result.understanding.meaning or None) == expected


def test_verbalize_word_round_trips():
    for value in (*range(1200), *np.random.default_rng(0).integers(10**12, size=300).tolist()):
        assert parse_number_words(verbalize_word(f"{value:,}")[0]) == value


def test_parser_accepts_every_segmentation_once(build_grammar):
    parser = semlat.Parser(build_grammar(LIGHTS))
    for text in generate_segmentations("打开主卧室的灯"):
        parses = parser.parse(text)
        assert parses.count == 1
        assert parses.best.words == text.split()
        assert [slot.text for slot in parses.best.slots] == ["打开", "主卧室"]
        assert parser.find_oov_words(text.split()) == []


def test_parser_corrects_errors_inside_unsegmented_text(build_grammar):
    parse = semlat.Parser(build_grammar(LIGHTS)).parse("打开厨房灯", Errors(missing=0.1)).best
    assert parse.words == ["打开", "厨房", "的", "灯"]


def test_recogniser_prefers_numeral_to_lower_scoring_number_word(build_grammar):
    lattice = build_nbest({"give 1,016 milligrams": -1.0, "give sixty milligrams": -9.0})
    recogniser = semlat.Recogniser(build_grammar(DOSE))
    (slot,) = Result.from_best_path(recogniser.constrain(lattice)).understanding.slots
    assert (slot["value"], slot["text"]) == (1016, "1,016")
    sentences = recogniser.find_sentences(lattice, 5)
    assert sorted(sentences.words(path)[1] for path in n_best(sentences, 5)) == ["1,016", "sixty"]


def test_recogniser_keeps_times_of_retokenized_words(build_grammar):
    starts = np.arange(3.0)
    vocabulary = ["", "give", "121", "milligrams"]
    scores = {"score": -starts}
    graph = Graph(
        0,
        np.arange(3),
        np.array([1, 2, END]),
        np.arange(1, 4),
        vocabulary,
        scores,
        (starts, starts + 1),
    )
    lattice = build_lattice("u", graph, {"score": 1.0})
    result = Result.from_best_path(semlat.Recogniser(build_grammar(DOSE)).constrain(lattice))
    assert [(word.start, word.end) for word in result.words] == [(0, 1), (1, 2), (2, 3)]
    assert result.scores["score"] == -3
    assert (result.understanding.slots[0]["start"], result.understanding.slots[0]["end"]) == (1, 2)


def test_soft_recogniser_matches_inside_unsegmented_text(build_grammar):
    recogniser = semlat.Recogniser(build_grammar(LIGHTS), soft=True)
    result = Result.from_best_path(recogniser.bias(build_nbest({"请打开厨 房的灯吧": 0.0})))
    assert result.text == "请打开厨 房的灯吧"
    assert result.understanding.meaning == {"matches": [{"action": "打开", "room": "厨房"}]}


def test_retokenize_returns_argument_if_nothing_is_rewritten(build_grammar):
    lattice = build_nbest({"give fifteen x-ray 灯": 0.0})
    assert semlat.Parser(build_grammar(DOSE)).retokenize(lattice) is lattice
