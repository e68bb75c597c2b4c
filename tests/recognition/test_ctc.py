import io
import itertools
import json
import math

import numpy as np
import pytest
import sentencepiece

from ctc_frames import LETTERS, build_silence_frames, build_text_frames, build_token_frames
from reference_grammars import (
    build_grammar_from_rules,
    build_random_rules,
    compute_log,
    compute_sentence_weight,
)
from semlat import CtcRecogniser, FrameStream, InputError, Speller
from semlat.ctc.emissions import compute_log_probabilities

LIGHTS = "public <s> = turn (on | off) {state} the (kitchen | hall) {room} light [please] | say <builtin:text> {words};"


@pytest.fixture(params=["chart", "finite-state"])
def lights(grammar, request):
    return CtcRecogniser(grammar(LIGHTS, "g.gram"), Speller(LETTERS), search=request.param)


@pytest.mark.parametrize("search", ["chart", "finite-state"])
@pytest.mark.parametrize("seed", range(12))
def test_ctc_search_equals_exhaustive_search(seed, search):
    rules = build_random_rules(seed, "any" if search == "chart" else "regular", "ab")
    lexicon = {"a": [["x"]], "b": [["x", "y"], ["y", "y"]]}
    recogniser = CtcRecogniser(
        build_grammar_from_rules(rules), Speller(["<blk>", "x", "y"], lexicon), search=search
    )
    logprobs = compute_log_probabilities(np.random.default_rng(seed).normal(size=(5, 3)) * 2, 3)
    by_tokens = {}
    for length in range(6):
        for words in itertools.product("ab", repeat=length):
            for phones in itertools.product(*(lexicon[word] for word in words)):
                if len(key := "".join(map("".join, phones))) <= 5:
                    by_tokens[key] = max(
                        by_tokens.get(key, -math.inf),
                        compute_log(compute_sentence_weight(rules, words, max)),
                    )
    expected = max(
        logprobs[range(5), path].sum()
        - recogniser.search.blank_penalty * path.count(0)
        + by_tokens.get("".join(["", "x", "y"][t] for t, _ in itertools.groupby(path)), -math.inf)
        for path in itertools.product(range(3), repeat=5)
    )
    assert recogniser.search.token_grammar.selector(
        recogniser.search.observe(logprobs, True), math.inf
    ).score == pytest.approx(expected)


def test_ctc_recogniser_gives_words_times_and_meaning(lights):
    result = lights(build_token_frames(LETTERS, *"TURN|OFF|THE|H", ("O", "A"), *"LL|LIGHT"))
    assert result.text == "TURN OFF THE HALL LIGHT"
    assert result.understanding.meaning == {"state": "off", "room": "hall"}
    assert (result.words[1].start, result.words[1].end) == pytest.approx((0.3, 0.44), abs=0.021)
    assert result.words[3].confidence < 0.5 < result.words[0].confidence


def test_ctc_slot_confidence_falls_with_close_competitor(grammar):
    recogniser = CtcRecogniser(
        grammar("public <s> = (cat | cut) {a} (dog | fish) {b};", "g.gram"), Speller(LETTERS)
    )
    clear, unsure = (
        recogniser(build_token_frames(LETTERS, "C", vowel, *"T|DOG", peak_logit=6)).understanding
        for vowel in ("A", ("A", "U"))
    )
    assert 0.5 < unsure.confidence < clear.confidence
    assert unsure.confidence <= unsure.slots[0]["confidence"] < unsure.slots[1]["confidence"]
    recogniser.threshold = (unsure.confidence + clear.confidence) / 2
    assert not recogniser(
        build_token_frames(LETTERS, "C", ("A", "U"), *"T|DOG", peak_logit=6)
    ).understanding.in_grammar


def test_ctc_confidence_is_higher_for_misspelling_in_longer_word(grammar):
    g = grammar("public <s> = call (ann | alexandra) {who} at the office;", "g.gram")
    recogniser = CtcRecogniser(g, Speller(LETTERS), threshold=0)
    short, long = (
        recogniser(build_token_frames(LETTERS, *"CALL|", ("E", "A"), *f"{rest}|AT|THE|OFFICE"))
        for rest in ("NN", "LEXANDRA")
    )
    assert [x.understanding.meaning["who"] for x in (short, long)] == ["ann", "alexandra"]
    assert short.understanding.confidence < long.understanding.confidence - 0.05


def test_ctc_recogniser_rejects_other_request_with_same_slot(grammar):
    g = grammar("public <s> = please send a message to (alexandra | bartholomew) {who};", "g.gram")
    recogniser = CtcRecogniser(g, Speller(LETTERS))
    misheard = build_token_frames(LETTERS, *"PLEASE|SEN", ("T", "D"), *"|A|MESSAGE|TO|BARTHOLOMEW")
    assert recogniser(misheard).understanding.meaning == {"who": "bartholomew"}
    other_request = build_text_frames("block every message to bartholomew")
    assert not recogniser(other_request).understanding.in_grammar


def test_frame_stream_partial_result_keeps_double_letters(lights):
    stream = FrameStream(lights)
    stream.feed(build_text_frames("turn off "))
    stream.feed(build_text_frames("the hall "))
    assert (stream.partial, stream.next_words) == (["TURN", "OFF", "THE", "HALL"], ["light"])


def test_speller_allows_long_byte_pair_segmentation():
    pieces = ["<blk>", "bc", "de", "\u2581a", "\u2581ab", "cdef", "\u2581", *"abcdef"]
    assert [[pieces[id] for id in entry] for entry in Speller(pieces).spell("abcdef")] == [
        ["\u2581ab", "cdef"],
        ["\u2581a", "b", "cdef"],
        ["\u2581a", "bc", "de", "f"],
    ]


def test_ctc_recogniser_spells_free_text(lights):
    assert lights(build_text_frames("say it's zzyzx ")).understanding.meaning == {
        "words": "IT'S ZZYZX"
    }


@pytest.mark.parametrize(
    "text", ["what a nice night", "turn on the cellar light please", "turn on", ""]
)
def test_ctc_recogniser_rejects_other_speech_with_transcript(lights, text):
    result = lights(build_text_frames(text))
    assert (result.text, result.understanding.in_grammar) == (text.upper(), False)


def test_ctc_recogniser_accepts_logits_and_probabilities(lights):
    logits = build_text_frames("turn on the hall light") + 3
    logprobs = compute_log_probabilities(logits, len(LETTERS))
    scores = [lights(entry).total for entry in (logits, logprobs, np.exp(logprobs), logits[None])]
    assert scores == pytest.approx([scores[0]] * 4, abs=1e-3)
    for bad, message in ((logits[:, 1:], "29 tokens"), (logits * np.nan, "NaN")):
        with pytest.raises(InputError, match=message):
            lights(bad)


def test_ctc_soft_grammar_changes_only_close_calls(grammar):
    recogniser = CtcRecogniser(
        grammar("reef\n", "phrases.txt"), Speller(LETTERS), soft=True, bonus=3
    )
    assert (
        recogniser(build_token_frames(LETTERS, *"A|", ("B", "R"), *"EEF|HERE")).text
        == "A REEF HERE"
    )
    assert recogniser(build_text_frames("a beef here")).text == "A BEEF HERE"


def test_ctc_recogniser_allows_any_segmentation(grammar, caplog):
    pieces = ["\u2581two", "\u2581t", "wo", "\u2581", "o", "\u2581go", "<blk>"]
    recogniser = CtcRecogniser(grammar("S -> 'go' 'two' 'two' | 'zebra'"), Speller(pieces))
    assert recogniser(
        build_token_frames(pieces, "\u2581go", "\u2581t", "wo", "\u2581two")
    ).understanding.in_grammar
    assert "cannot give 1 of the grammar's words: zebra" in caplog.text


def test_ctc_recogniser_uses_sentencepiece_model(grammar, write_file, demo_references):
    model = io.BytesIO()
    sentences = (" ".join(words).upper() for words in demo_references.values())
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=sentences, model_writer=model, vocab_size=80, minloglevel=2
    )
    speller = Speller.read(write_file("bpe.model", model.getvalue()))
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue()).encode(
        "DROP THE ANCHOR", out_type=str
    )
    result = CtcRecogniser(grammar("drop the anchor\nraise the sail\n", "p.txt"), speller)(
        build_token_frames(speller.tokens, *pieces)
    )
    assert (result.text, result.understanding.in_grammar) == ("DROP THE ANCHOR", True)


def test_decode_reads_phone_emissions(cli, write_file, tmp_path):
    phones = ["<blk>", "T", "UW", "G", "OW", "AH"]
    np.save(tmp_path / "a.npy", build_token_frames(phones, "G", "OW", "T", "AH", "T", "UW"))
    write_file("b.npy", "not an array")
    run = cli(
        "decode", tmp_path, "--format", "jsonl",
        "--tokens", write_file("tokens.txt", "".join(f"{entry} {id}\n" for id, entry in enumerate([*phones, "#0"]))),
        "--lexicon", write_file("lexicon", "GO G OW\nTO T UW\nTO(2) T AH\nTWO T UW\n"),
        "--grammar", write_file("g.gram", "public <s> = go to <builtin:number?min=2;max=2> {floor};"),
    )  # fmt: skip
    result = json.loads(run.out)
    assert (result["id"], result["text"], result["meaning"]) == ("a", "go to two", {"floor": 2})
    assert run.status == 1
    assert "b.npy: truncated or damaged" in run.err


@pytest.mark.parametrize("chunk", [1, 7, 10_000])
def test_frame_stream_ignores_chunk_size(lights, chunk):
    parts = [
        build_silence_frames(3),
        build_text_frames("turn on the "),
        build_silence_frames(1),
        build_text_frames("hall light "),
        build_silence_frames(1),
        build_text_frames("nice day "),
        build_silence_frames(3),
        build_text_frames("say hi"),
    ]
    audio, stream = np.concatenate(parts), FrameStream(lights)
    results = [
        entry
        for offset in range(0, len(audio), chunk)
        for entry in stream.feed(audio[offset : offset + chunk])
    ] + stream.finish()
    assert [(entry.text, entry.understanding.in_grammar) for entry in results] == [
        ("TURN ON THE HALL LIGHT", True),
        ("NICE DAY", False),
        ("SAY HI", True),
    ]
    assert results[2].words[0].start == pytest.approx(0.02 * sum(map(len, parts[:-1])), abs=0.021)


def test_frame_stream_finds_command_after_other_speech(lights):
    audio = np.concatenate(
        [
            build_text_frames("hello there "),
            build_silence_frames(1.5),
            build_text_frames("turn on the hall light "),
            build_silence_frames(1),
        ]
    )
    assert [entry.text for entry in FrameStream(lights).feed(audio)] == [
        "HELLO THERE",
        "TURN ON THE HALL LIGHT",
    ]


def test_frame_stream_gives_partial_result_and_next_words(lights):
    stream = FrameStream(lights)
    assert (stream.partial, stream.next_words) == ([], ["say", "turn"])
    stream.feed(build_text_frames("turn on the "))
    assert (stream.partial, stream.next_words) == (["TURN", "ON", "THE"], ["hall", "kitchen"])
    stream.feed(build_text_frames("kit"))
    assert (stream.partial[-1], stream.next_words) == ("KIT", ["kitchen"])


def test_frame_stream_chart_has_constant_size(lights):
    stream, command, sizes = (
        FrameStream(lights),
        np.concatenate([build_text_frames("turn on the hall light "), build_silence_frames(1)]),
        [],
    )
    for _ in range(40):
        stream.feed(command[:40])
        sizes.append(stream.search.allocated_bytes)
        assert len(stream.feed(command[40:])) == 1
    assert sizes[-1] == sizes[3]
