"""The acceptance decision, through every kind of input."""

import json
import math

import numpy as np
import pytest

import semlat
from ctc_frames import LETTERS, build_silence_frames, build_text_frames, build_token_frames
from reference_implementations import format_nbest_line
from semlat import CtcRecogniser, Errors, FrameStream, Recogniser, Rescorer, Result, Speller
from semlat.grammar.contradictions import find_contradiction
from semlat.lattice import from_hypotheses, n_best
from semlat.recognition.spans import find_spans

HOME = """public <s> = (arm | disarm) {action} the alarm in the (hall | garage) {room}
    | turn off the (hall | garage) {room} lamp | wait (fifty | ninety) {count} minutes
    | ring (maria | thomas) {who} | halt {halt=true} | no {ok=false};"""
ROUTES = ["nbest", "characters", "pieces", "phone emissions", "phonemes", "stream"]


def pronounce(text):
    pronunciations = semlat.load_pronunciations()
    return [phone for word in text.split() for phone in pronunciations(word)[0]]


def recognise(route, grammar, text, alternative):
    """`text` is clearly spoken. An N-best list also has `alternative`, which scores 4 nats less."""
    if route == "nbest":
        lattice = from_hypotheses("u", [text, alternative], {"score": [-1.0, -5.0]})
        return Rescorer(semantic=False, grammar=grammar)(lattice)
    if route == "phonemes":
        return semlat.PhonemeRecogniser(grammar)(pronounce(text))
    if route == "phone emissions":
        pronunciations = semlat.load_pronunciations()
        tokens = ["<blk>", *sorted(pronunciations.phones)]
        words = [*grammar.unrestricted.vocabulary, *text.split()]
        speller = Speller(tokens, {word: pronunciations(word) for word in words})
        return CtcRecogniser(grammar, speller)(build_token_frames(tokens, *pronounce(text)))
    if route == "pieces":
        words = sorted({*grammar.unrestricted.vocabulary, *text.split()})
        tokens = ["<blk>", *(f"▁{word}" for word in words)]
        emissions = build_token_frames(tokens, *(f"▁{word}" for word in text.split()))
        return CtcRecogniser(grammar, Speller(tokens))(emissions)
    recogniser = CtcRecogniser(grammar, Speller(LETTERS))
    if route == "characters":
        return recogniser(build_text_frames(text))
    stream = FrameStream(recogniser)
    (result,) = stream.feed(build_text_frames(text)) + stream.finish()
    return result


def rescore(grammar, scores, **options):
    lattice = from_hypotheses("u", list(scores), {"score": list(scores.values())})
    return Rescorer(semantic=False, grammar=Recogniser(grammar, **options))(lattice)


@pytest.fixture
def home(grammar):
    return grammar(HOME, "home.gram")


@pytest.mark.parametrize("route", ROUTES)
def test_acceptance_accepts_clear_command(home, route):
    text = "disarm the alarm in the hall"
    understanding = recognise(route, home, text, "this arm the alarm").understanding
    assert understanding.meaning == {"action": "disarm", "room": "hall"}
    assert understanding.confidence > 0.8
    assert understanding.differences == []


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("text", "sentence"),
    [
        ("do not disarm the alarm in the garage", "disarm the alarm in the garage"),
        ("don't disarm the alarm in the garage", "disarm the alarm in the garage"),
        ("never arm the alarm in the hall", "arm the alarm in the hall"),
        ("turn on the garage lamp", "turn off the garage lamp"),
        ("wait fifteen minutes", "wait fifty minutes"),
        ("wait ninety seconds", "wait ninety minutes"),
        ("wait ninety five minutes", "wait ninety minutes"),
        ("ring sophia", "ring maria"),
    ],
)
def test_acceptance_rejects_contradiction(home, route, text, sentence):
    result = recognise(route, home, text, sentence)
    assert not result.understanding.in_grammar
    assert result.understanding.meaning == {}
    assert result.understanding.confidence < 0.5
    has_phones = route.startswith("phone")
    assert result.text.lower() == (" ".join(pronounce(text)).lower() if has_phones else text)


@pytest.mark.parametrize("route", ROUTES)
def test_target_does_not_replace_clear_command(home, route):
    result = recognise(route, home.with_target("s[ok=false]"), "halt", "no")
    assert not result.understanding.in_grammar


@pytest.mark.parametrize("gap", [0.0, 0.01, 3.0])
@pytest.mark.parametrize("tolerance", [None, 1000])
def test_lattice_rejects_negation_at_any_score_gap(home, gap, tolerance):
    scores = {"do not ring maria": 0.0, "ring maria": -gap}
    result = rescore(home, scores, tolerance=tolerance)
    assert (result.text, result.understanding.reason) == ("do not ring maria", "negation")


def test_lattice_confidence_is_bounded_by_close_negated_hypothesis(home):
    result = rescore(home, {"ring maria": 0.0, "don't ring maria": -0.4})
    assert result.understanding.confidence == pytest.approx(1 / (1 + math.exp(-0.4)), abs=1e-3)


def test_lattice_rejects_tie_between_meanings(home):
    result = rescore(home, {"ring maria": 0.0, "ring thomas": 0.0})
    assert result.understanding.reason == "ambiguous"
    assert set(result.understanding.suggestions) == {"ring maria", "ring thomas"}


def test_grammar_weights_do_not_veto_valid_hypothesis(grammar):
    weighted = grammar("public <s> = wait (/1/ ninety | /1000/ fifty) {count};", "weighted.gram")
    result = rescore(weighted, {"wait ninety": 0.0, "wait fifty": -3.0})
    assert result.understanding.meaning == {"count": "ninety"}
    assert result.understanding.confidence <= 1 / (1 + math.exp(-3.0))


def test_rescore_command_applies_threshold(cli, write_file):
    nbest = write_file("u.jsonl", format_nbest_line("u", ("wait fifteen", 0), ("wait fifty", -1)))
    arguments = ("rescore", nbest, "--grammar", write_file("g.gram", "public <s> = wait fifty;"))
    assert cli(*arguments).out == "u wait fifteen\n"
    assert cli(*arguments, "--threshold", 0).out == "u wait fifty\n"


def test_dropping_more_words_never_raises_confidence(home):
    prefixes = ["later", "maybe later", "or maybe much later tomorrow"]
    confidences = [
        rescore(home, {f"ring maria {prefix}": 0.0, "ring maria": -6.0}).understanding.confidence
        for prefix in prefixes
    ]
    assert max(confidences) < 0.5


def test_worst_span_decides(home):
    scores = {"turn off the haul lamp": 0.0, "turn off the hall lamp": -1.0}
    accepted = rescore(home, scores).understanding
    assert [(x["hypothesis"], x["sentence"]) for x in accepted.differences] == [("haul", "hall")]
    rejected = rescore(home, {"turn on the haul lamp": 0.0, "turn off the hall lamp": -1.0})
    assert accepted.in_grammar
    assert [x["kind"] for x in rejected.understanding.differences] == ["opposite", "other words"]
    assert rejected.understanding.confidence == pytest.approx(
        rejected.understanding.differences[0]["confidence"], abs=1e-4
    )


def test_declared_opposites_contradict(grammar):
    rules = "S -> 'dock at' Port | 'steer' Starboard\nPort -> 'pier'\nStarboard -> 'peer'\n"
    scores = {"dock at peers": 0.0, "dock at pier": -0.3}
    rules = rules.replace("'peer'", "'peers'")
    assert rescore(grammar(rules), scores).understanding.in_grammar
    opposed = grammar(f"{rules}%opposite Port Starboard")
    assert rescore(opposed, scores).understanding.reason == "opposite"


def test_long_list_lowers_confidence_of_near_name(grammar):
    rules = grammar("public <s> = ring <name> {who};", "g.gram", lists={"name": ["marion"]})
    rng = np.random.default_rng(0)
    others = ["".join(rng.choice(list("bcdfgklstuz"), 7)) for _ in range(5000)]
    short, long = (
        CtcRecogniser(rules.with_list("name", names), Speller(LETTERS))(
            build_text_frames("ring marlon")
        )
        for names in (["marion"], ["marion", *others])
    )
    assert long.understanding.closest.lower() == "ring marion"
    assert long.understanding.confidence < short.understanding.confidence


@pytest.mark.parametrize(
    ("hypothesis", "sentence", "expected"),
    [
        ("can't", "can", "negation"),
        ("", "not", "negation"),
        ("don't", "do not", None),
        ("without", "with", "negation"),
        ("higher", "lower", "opposite"),
        ("opened", "closed", "opposite"),
        ("unpair", "pair", "opposite"),
        ("sixty", "sixteen", "number"),
        ("too", "ten", "number"),
        ("grams", "milligrams", "unit"),
        ("ounces", "ounce", None),
        ("tuesday", "thursday", "date"),
        ("claim", "cream", None),
    ],
)
def test_find_contradiction_classifies_words(hypothesis, sentence, expected):
    assert find_contradiction(hypothesis.split(), sentence.split()) == expected


def test_find_spans_ignores_case_punctuation_fillers_and_numerals():
    assert (
        find_spans(["Wait", "[noise]", "25", "minutes."], ["wait", "twenty-five", "minutes"]) == []
    )
    assert find_spans(["a", "16-ounce", "cup"], ["a", "sixteen", "ounce", "cup"]) == []
    (span,) = find_spans(["open", "door", "#2"], ["open", "door"])
    assert (span.hypothesis_range, span.hypothesis_units) == (range(2, 3), ("two",))


@pytest.mark.parametrize("errors", [None, Errors(missing=0.1)])
def test_error_correction_inserts_no_word_between_slots(grammar, errors):
    rules = grammar("public <s> = move <builtin:number> {a} to <builtin:number> {b};", "g.gram")
    assert not rescore(rules, {"move two hundred ten": 0.0}, errors=errors).understanding.in_grammar
    assert not semlat.Parser(rules).parse("move twenty ten", errors)


def test_error_correction_drops_no_negation_from_text(home):
    parser = semlat.Parser(home)
    assert parser.parse("do ring maria", Errors(extra=0.1))
    assert not parser.parse("don't ring maria", Errors(extra=0.1))


def test_stream_rejects_command_after_paused_negation(home):
    def list_verdicts(prefix, seconds):
        emissions = np.concatenate(
            [
                build_text_frames(f"{prefix} "),
                build_silence_frames(seconds),
                build_text_frames("ring maria "),
                build_silence_frames(1),
            ]
        )
        results = FrameStream(CtcRecogniser(home, Speller(LETTERS))).feed(emissions)
        return results[-1].understanding.in_grammar

    assert not list_verdicts("please do not", 1.2)
    assert list_verdicts("good morning", 1.2)
    assert list_verdicts("i think not", 3)


def test_rescore_reports_reason_differences_and_closest_sentences(cli, write_file):
    lists = format_nbest_line("a", ("turn on the hall lamp", 0), ("turn off the hall lamp", -2))
    lists += format_nbest_line("b", ("ring mariah", 0)) + format_nbest_line("c", ("", 0))
    run = cli(
        "rescore",
        write_file("n.jsonl", lists),
        "--grammar",
        write_file("g.gram", HOME),
        "--format",
        "jsonl",
    )
    opposite, unmatched, silent = map(json.loads, run.out.splitlines())
    assert (opposite["reason"], opposite["closest"]) == ("opposite", ["turn off the hall lamp"])
    assert opposite["differences"][0].items() >= {"hypothesis": "on", "sentence": "off"}.items()
    assert (unmatched["reason"], unmatched["closest"][0]) == ("no sentence", "ring maria")
    assert (silent["reason"], silent["closest"]) == ("no speech", [])


def test_soft_grammar_keeps_every_word_and_alternative(grammar):
    scores = {"the #3 coral brief - [cough] again": 0.0, "the #3 coral reef - [cough] again": -1.0}
    result = rescore(grammar("coral reef", "terms.txt"), scores | {"other": -9.0}, soft=True)
    ranked = [Result(result.lattice, path) for path in n_best(result.lattice, 5)]
    assert [x.text for x in ranked] == [*reversed(scores), "other"]
    assert [x.total for x in ranked] == pytest.approx([3.0, 0.0, -9.0])


def test_ctc_rejects_silence_when_separator_has_id_zero(grammar):
    tokens = ["|", "<blk>", "A"]
    result = CtcRecogniser(grammar("S -> 'a'"), Speller(tokens), threshold=0)(
        build_token_frames(tokens, "|")
    )
    assert (result.text, result.understanding.reason) == ("", "no speech")


class PreferThomas:
    column, weight = "preference", 1.0

    def score_paths(self, hypotheses, history):
        return [8.0 * ("thomas" in " ".join(words).lower()) for words in hypotheses]


class PenaliseMaria:
    def score_arcs(self, document):
        for lattice in document:
            is_maria = np.array([word == "maria" for word in lattice.vocabulary])[lattice.label]
            yield lattice.with_scores({"preference": -8.0 * is_maria}, {"preference": 1.0})


@pytest.mark.parametrize("source", [PreferThomas(), PenaliseMaria()])
def test_user_source_chooses_among_sentences_of_hard_grammar(home, source):
    lattice = from_hypotheses("u", ["ring maria", "ring thomas"], {"score": [0.0, -1.0]})
    result = Rescorer(semantic=False, grammar=home, sources=[source])(lattice)
    assert result.understanding.meaning == {"who": "thomas"}


def test_user_source_chooses_among_sentences_in_emissions(grammar, tmp_path):
    rules = grammar("public <s> = ring (thomas | tomas) {who};", "g.gram")
    emissions = build_token_frames(LETTERS, *"RING|T", ("<blk>", "H"), *"OMAS")
    emissions[18:20, LETTERS.index("H")] -= 3  # more than the blank penalty
    np.save(tmp_path / "u.npy", emissions)

    def decode(sources, threshold=None):
        rescorer = Rescorer(semantic=False, sources=sources)
        decoder = semlat.Decoder(Speller(LETTERS), rules, rescorer=rescorer, threshold=threshold)
        return next(iter(decoder.decode(tmp_path)))

    assert decode([]).meaning == {"who": "tomas"}
    assert decode([PreferThomas()]).understanding.closest == "RING THOMAS"
    result = decode([PreferThomas()], threshold=0)
    assert result.meaning == {"who": "thomas"}
    assert result.scores["preference"] == 8.0
