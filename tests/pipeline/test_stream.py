import gc
import importlib.util
import io
import json
import os
import re
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile

import semlat
from semlat import Decoder, InputError, SemlatError
from tone_speech import ToneModel, synthesize_speech

ROOT = Path(__file__).parents[2]
GRAMMAR = """public <turn> = <call> | <note> | <reply> | <stop> | stop payment {cancel=true};
<call> = call <name> {who};
<note> = note <builtin:text> {note};
<reply> = yes {ok=true} | no {ok=false};
<stop> = (stop [it] | start over) {stop=true};"""
STOP = {"stop": True}


@pytest.fixture(scope="module")
def decoder():
    grammar = semlat.Grammar.from_string(GRAMMAR, lists={"name": ["ann", "bob"]})
    return Decoder(ToneModel(), grammar)


def feed_all(stream, samples, chunk_size=1600):
    """Return each result with the time at which it came."""
    timed_results = []
    for begin in range(0, len(samples), chunk_size):
        results = stream.feed(samples[begin : begin + chunk_size])
        timed_results += [(result, stream.seconds) for result in results]
    return timed_results + [(result, stream.seconds) for result in stream.finish()]


def list_results(stream, samples, chunk_size=1600):
    return [result for result, _ in feed_all(stream, samples, chunk_size)]


def list_meanings(stream, *items):
    return [x.meaning for x in list_results(stream, synthesize_speech(*items)) if x.in_grammar]


def say_turn(stream, text):
    (result,) = stream.feed(synthesize_speech(text, 1.5))
    return result


@pytest.mark.parametrize("rate", [8_000, 16_000, 44_100])
def test_stream_equals_whole_recording_for_any_chunking(decoder, rate):
    turns = ["call ann", 2, "note buy milk", 0.9, "and eggs", 9, "nice day", 16, "yes", 0.2]
    samples = synthesize_speech(0.5, *turns, rate=rate)
    expected = [x.to_dict() for x in decoder.decode_samples(samples, rate, "stream")]
    assert [x["meaning"] for x in expected] == [
        {"who": "ann"},
        {"note": "BUY MILK AND EGGS"},
        {},
        {"ok": True},
    ]
    for chunk_size in (331, 4096, len(samples)):
        results = list_results(decoder.stream(rate), samples, chunk_size)
        assert [x.to_dict() for x in results] == expected


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: (x * 2**15).astype(np.int16),
        lambda x: (x * 2**15).astype(np.int32),
        lambda x: (x * 2**31).astype(np.int32),
        lambda x: (x * 2**15).round(),
        lambda x: np.stack((x, x), axis=1),
    ],
)
def test_stream_keeps_scale_of_samples_across_chunks(decoder, convert):
    samples = synthesize_speech("yes", 2.0)
    samples += np.random.default_rng(0).uniform(-4e-5, 4e-5, len(samples)).astype(np.float32)
    stream = decoder.stream()
    assert stream.feed(convert(samples)[:0]) == stream.feed(convert(samples)[:1]) == []
    ((result, seconds),) = feed_all(stream, convert(samples)[1:])
    assert result.meaning == {"ok": True}
    assert seconds < 1.7


def test_stream_ends_turn_at_given_pause(decoder):
    items = ["note buy", 0.7, "milk", 1.6, "today", 3]
    assert list_meanings(decoder.stream(pause_seconds=0.4), *items) == [{"note": "BUY"}]
    assert list_meanings(decoder.stream(), *items) == [{"note": "BUY MILK"}]
    assert list_meanings(decoder.stream(pause_seconds=2), *items) == [{"note": "BUY MILK TODAY"}]


def test_stream_ends_turn_in_noise_that_passes_for_speech(decoder):
    samples = synthesize_speech(0.5, "call bob", 6)
    samples += np.random.default_rng(0).normal(0, 0.08, len(samples)).astype(np.float32)
    ((result, seconds),) = feed_all(decoder.stream(), samples)
    assert result.meaning == {"who": "bob"}
    assert seconds - result.words[-1].end < 1.8


def test_stream_gives_partial_results_without_changing_final_one(decoder):
    stream = decoder.stream()
    samples = synthesize_speech(0.5, "note buy fresh milk", 2)
    partials = []
    results = []
    for chunk in np.array_split(samples, 40):
        results += stream.feed(chunk)
        partials.append(stream.partial)
    assert partials[0] == partials[-1] == ""
    assert "NOTE BUY FRESH MILK" in partials
    assert len(set(partials)) > 4
    assert [x.to_dict() for x in results] == [
        x.to_dict() for x in list_results(decoder.stream(), samples)
    ]


def test_stream_changes_target_and_list_between_turns(decoder):
    stream = decoder.stream(target="reply")
    assert not say_turn(stream, "call ann").in_grammar
    stream.target = "call"
    assert say_turn(stream, "call ann").meaning == {"who": "ann"}
    stream.set_list("name", {"zoe": 3})
    assert say_turn(stream, "call zoe").meaning == {"who": 3}
    assert not say_turn(stream, "call ann").in_grammar
    assert not say_turn(stream, "yes").in_grammar
    assert say_turn(decoder.stream(), "call ann").in_grammar


def test_stream_changes_hotwords_between_turns():
    stream = Decoder(ToneModel()).stream()
    assert say_turn(stream, "ask kubernetis").text == "ASK KUBERNETIS"
    stream.set_hotwords(["Kubernetes"])
    assert say_turn(stream, "ask kubernetis").text.upper() == "ASK KUBERNETES"
    stream.set_hotwords(None)
    assert say_turn(stream, "ask kubernetis").text == "ASK KUBERNETIS"


def test_stream_reports_command_while_speech_goes_on(decoder):
    samples = synthesize_speech(1, "stop " + "that is not what i meant " * 3, 2)
    outputs = [
        feed_all(decoder.stream(target="reply", always="stop"), samples, size)
        for size in (480, len(samples))
    ]
    (command, seconds), (turn, _) = outputs[0]
    assert command.meaning == STOP
    assert seconds - command.words[-1].end < 0.8
    assert not turn.in_grammar
    assert [x.to_dict() for x, _ in outputs[1]] == [command.to_dict(), turn.to_dict()]


@pytest.mark.parametrize(
    ("items", "expected"),
    [
        (["stop"], [STOP]),
        (["stop it"], [STOP]),
        (["start over and then we will see"], [STOP]),
        (["uh please stop talking like that"], [STOP]),
        (["well i think that", 0.6, "stop talking like that"], [STOP]),
        (["call ann", 0.75, "start over"], [STOP]),
        (["stop", 0.9, "call ann"], [STOP, {"who": "ann"}]),
        (["stop payment"], [{"cancel": True}]),
        (["stop", 0.6, "payment"], [{"cancel": True}]),
        (["don't stop"], []),
        (["don't", 0.6, "stop talking like that"], []),
        (["do not", 0.5, "uh", 0.5, "stop talking like that"], []),
        (["do not", 1.6, "stop talking like that"], []),
        (["do not", 1.6, "stop"], []),
        (["stopwatch"], []),
        (["stopwatch is what i need"], []),
        (["stop watch is what i need"], []),
        (["the bus stop is over there"], []),
        (["start the engine"], []),
    ],
)
def test_stream_reports_only_commands_that_were_said(decoder, items, expected):
    assert list_meanings(decoder.stream(always="stop"), 0.5, *items, 2) == expected


def test_stream_refuses_invalid_input_and_continues(decoder):
    stream = decoder.stream(target="reply", always="stop")
    with pytest.raises(InputError, match="the nearest is reply"):
        stream.target = "replay"
    with pytest.raises(InputError, match="no rule names"):
        stream.set_list("names", ["zoe"])
    with pytest.raises(InputError, match="NaN"):
        stream.feed([np.nan])
    with pytest.raises(InputError, match="frombuffer"):
        stream.feed(b"\0\0")
    assert say_turn(stream, "yes").meaning == {"ok": True}
    assert stream.finish() == stream.finish() == []
    with pytest.raises(SemlatError, match="finished"):
        stream.feed([0.0])
    with pytest.raises(InputError, match="sample rate"):
        decoder.stream(16)
    with pytest.raises(SemlatError, match="pause_seconds"):
        decoder.stream(pause_seconds=800)
    with pytest.raises(SemlatError, match="needs a grammar"):
        decoder.plain.stream(always="stop")


def test_stream_retains_no_memory_for_past_turns(decoder):
    stream = decoder.stream(always="stop")
    samples = synthesize_speech("call ann", 1.5, "stop", 1.5)
    sizes = []
    tracemalloc.start()
    for _ in range(2):
        for _ in range(8):
            assert len(stream.feed(samples)) == 2
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 100_000  # one turn's samples take more


COMPILATION_SCRIPT = """
import gc, sys, numba, semlat, soundfile
from tone_speech import ToneModel, synthesize_speech

def list_signatures():
    kernels = [x for x in gc.get_objects() if isinstance(x, numba.core.dispatcher.Dispatcher)]
    return {(x.py_func.__name__, str(y)) for x in kernels for y in x.signatures}

grammar_text, audio_path = sys.argv[1:]
names = ["ann", *(f"bob {letter * n}" for letter in "abcde" for n in range(1, 20))]
grammar = semlat.Grammar.from_string(grammar_text, lists={"name": names}) if grammar_text else None
decoder = semlat.Decoder("pocketsphinx" if audio_path else ToneModel(), grammar)
stream = decoder.stream(always=grammar and "stop")
before = list_signatures()
samples = synthesize_speech("call ann", 2, "note a lot of rain", 2, "ask kubernetis", 2, "stop x")
samples = soundfile.read(audio_path)[0] if audio_path else samples
if grammar:
    stream.target = "call"
else:
    stream.set_hotwords(["Kubernetes", "light roast"])
results = stream.feed(samples[:20_000]) + [stream.partial][:0] + stream.feed(samples[20_000:])
assert [x.to_dict() for x in results + stream.finish()]
print(sorted(name for name, _ in list_signatures() - before))
"""
ORDER = "coffee/speech/clean/0075d273-51bb-47cb-b323-4437bd0de029.flac"
COFFEE = ROOT / "egs/coffee/coffee.fcfg"


def list_late_kernels(grammar_text, audio_path=""):
    search_path = os.pathsep.join([str(ROOT / "tests"), *sys.path])
    command = [sys.executable, "-c", COMPILATION_SCRIPT, grammar_text, audio_path]
    return subprocess.check_output(command, env=os.environ | {"PYTHONPATH": search_path}, text=True)


@pytest.mark.parametrize("grammar_text", [GRAMMAR, ""], ids=["grammar", "hotwords"])
def test_stream_compiles_no_kernel_after_start(grammar_text):
    assert list_late_kernels(grammar_text) == "[]\n"


def test_stream_compiles_no_kernel_after_start_with_pocketsphinx(data):
    assert list_late_kernels(GRAMMAR.replace("<builtin:text>", "it"), data / ORDER) == "[]\n"


@pytest.mark.parametrize("model", ["pocketsphinx", "facebook/wav2vec2-base-960h"])
def test_stream_equals_whole_recording_of_real_speech(data, require_dependency, model):
    if model != "pocketsphinx":
        require_dependency(importlib.util.find_spec("transformers"), "`neural` is not installed")
    order, rate = soundfile.read(data / ORDER, dtype="int16")
    samples = np.pad(order, (rate, 30 * rate))
    decoder = Decoder(model, semlat.Grammar.from_string("public <s> = <builtin:text> {a} coffee;"))
    (expected,) = decoder.decode_samples(samples, rate, "stream")
    (result,) = list_results(decoder.stream(rate), samples, 777)
    assert expected.in_grammar
    assert result.to_dict() == expected.to_dict()


@pytest.mark.parametrize("has_partials", [False, True])
def test_decode_writes_partials_only_on_request(cli, write_file, monkeypatch, has_partials):
    samples = synthesize_speech("stop that is wrong", 2, "call ann", 2)
    pipe = io.BufferedReader(io.BytesIO((samples * 2**15).astype("<i2").tobytes()))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(pipe))
    monkeypatch.setattr("semlat.formats.audio_decoding._PIPE_BLOCK_BYTES", 3200)
    monkeypatch.setattr("semlat.pipeline.decoder.load_model", lambda *_: ToneModel())
    grammar = write_file("g.gram", GRAMMAR + "<name> = ann;")
    options = ["--always", "stop", "--format", "jsonl", *["--partials"] * has_partials]
    lines = list(
        map(json.loads, cli("decode", "-", "--grammar", grammar, *options).out.splitlines())
    )
    partials = [line for line in lines if "partial" in line]
    assert [line["meaning"] for line in lines if line not in partials] == [STOP, {}, {"who": "ann"}]
    assert bool(partials) == has_partials
    assert all(line.keys() == {"partial", "seconds"} for line in partials)


def test_manual_dialogue_takes_payment():
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/dialogues.md").read_text(), re.S)
    names = {}
    exec(code.replace("datetime.date.today()", "datetime.date(2027, 3, 1)"), names)
    decoder = Decoder(ToneModel(), names["grammar"])
    prompts = []

    def take_payment(*replies):
        samples = synthesize_speech(*(x for reply in replies for x in (reply, 2)), rate=8_000)
        chunks = np.array_split(samples, len(samples) // 160)
        accounts = {"the water company": "ACC-7", "my landlord": "ACC-9"}
        return names["take_payment"](decoder, chunks, accounts, prompts.append)

    replies = ["pay the water company", "what was that", "twelve dollars and fifty cents"]
    assert take_payment(*replies, "tomorrow", "yes") == {
        "payee": "ACC-7",
        "amount": {"amount": 12.5, "currency": "USD"},
        "day": "2027-03-02",
    }
    assert prompts[1:4] == ["How much?", "Sorry? How much?", "On which day?"]
    assert take_payment("my landlord", "cancel that was a mistake", *replies) is None
    assert prompts[-1] == "How much?"
