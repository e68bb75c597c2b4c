import importlib.util
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
import yaml

import semlat
from ctc_frames import LETTERS, build_silence_frames, build_text_frames, build_token_frames
from semlat import Decoder, InputError, Rescorer, SemlatError, Speller
from semlat.grammar.automaton import expand_grammar
from semlat.grammar.network import END

COFFEE = Path(__file__).parents[2] / "egs/coffee/coffee.fcfg"
ORDER = "coffee/speech/clean/0075d273-51bb-47cb-b323-4437bd0de029.flac"
MEANING = {"coffeeDrink": "coffee", "roast": "light roast", "size": "twelve ounce"}
WAV2VEC2 = "facebook/wav2vec2-base-960h"


class ScriptedModel:
    """A model that hears each burst of noise as the next of its texts."""

    tokens, sample_rate, frame_shift = LETTERS, 16_000, 0.02

    def __init__(self, *texts):
        self.texts = iter(texts)

    def __call__(self, samples):
        loud = np.abs(samples[: len(samples) // 320 * 320]).reshape(-1, 320).max(axis=1) > 0.01
        scores = np.repeat(build_silence_frames(0.06)[:1], len(loud), axis=0)
        for start in np.flatnonzero(np.diff(loud, prepend=False) & loud):
            decode_output = build_text_frames(next(self.texts))
            scores[start : start + len(decode_output)] = decode_output
        return scores


def generate_bursts(count, gap):
    random = np.random.default_rng(0)
    return np.concatenate(
        [np.append(random.normal(0, 0.2, 32_000), np.zeros(16_000 * gap)) for _ in range(count)]
    )


@pytest.fixture
def neural(require_dependency):
    require_dependency(
        importlib.util.find_spec("transformers"), "the `neural` extra is not installed"
    )


def test_decoder_times_each_command_of_long_recording(grammar):
    commands = grammar("public <s> = (open | shut) {do} the door;", "g.gram")
    decoder = Decoder(ScriptedModel("open the door", "nice weather", "shut the door"), commands)
    results = decoder.decode_samples(generate_bursts(3, 18), 16_000, "day")
    assert [(x.text, x.understanding.in_grammar) for x in results] == [
        ("OPEN THE DOOR", True),
        ("NICE WEATHER", False),
        ("SHUT THE DOOR", True),
    ]
    assert [x.id for x in results[:2]] == ["day-0000000", "day-0002000"]
    assert results[2].understanding.slots[0]["start"] == pytest.approx(40, abs=0.03)


def test_decode_counts_segment_times_from_start_of_recording(tmp_path, write_file):
    soundfile.write(audio := tmp_path / "call.wav", generate_bursts(2, 3), 16_000)
    write_file("wav.scp", f"call {audio}\n")
    write_file("segments", "first call 0 3\nsecond call 4 8\n")
    results = list(Decoder(ScriptedModel("open", "shut"), use_lm=False).decode(tmp_path))
    assert [entry.id for entry in results] == ["first", "second"]
    assert [entry.lattice.recording for entry in results] == ["call", "call"]
    assert [entry.words[0].start for entry in results] == pytest.approx([0, 5], abs=0.1)


def test_decoder_treats_parts_as_one_document():
    def list_cache_scores(gap, *texts):
        results = Decoder(ScriptedModel(*texts)).decode_samples(
            generate_bursts(len(texts), gap), 16_000
        )
        return [result.scores["cache"] for result in results]

    assert (
        list_cache_scores(20, "a reef", "a reef")[0]
        > list_cache_scores(20, "a reef", "a road")[0] + 1
    )


def test_decode_applies_meaning_soft_grammar_and_no_lm_to_emissions(tmp_path, cli, write_file):
    np.save(
        tmp_path / "a.npy",
        build_token_frames(LETTERS, *"CALL|", ("K", "C"), *"ATE|", ("R", "Z"), *"OLL"),
    )
    tokens = write_file("tokens.txt", "\n".join(LETTERS))

    def decode_output(*options):
        return cli("decode", tmp_path / "a.npy", "--tokens", tokens, *options).out

    assert decode_output() == decode_output("--lm", "none") == "a CALL KATE ROLL\n"
    assert (
        decode_output("--grammar", write_file("names.txt", "Cate Zoll"), "--soft", "--bonus", 8)
        == "a CALL CATE ZOLL\n"
    )
    assert "cache" in json.loads(decode_output("--format", "jsonl"))["scores"]
    assert len(json.loads(decode_output("--format", "nbest"))["hypotheses"]) > 1


def test_decode_target_settles_only_close_call(tmp_path, cli, write_file):
    for id, vowel in (("close", ("A", "U")), ("clear", "A"), ("plain", ("A", "U"))):
        np.save(tmp_path / f"{id}.npy", build_token_frames(LETTERS, *"THE|C", vowel, "T"))
    grammar = write_file("g.fcfg", "S[w=?w] -> 'the' W[v=?w]\nW[v=$words] -> 'cat' | 'cut'")
    run = cli(
        "decode", tmp_path, "--tokens", write_file("tokens.txt", "\n".join(LETTERS)),
        "--format", "jsonl", "--grammar", grammar,
        "--targets", write_file("targets", "close S[w=cut]\nclear S[w=cut]\ngone S"),
    )  # fmt: skip
    meanings = {entry["id"]: entry["meaning"] for entry in map(json.loads, run.out.splitlines())}
    assert meanings == {"close": {"w": "cut"}, "clear": {}, "plain": {"w": "cat"}}
    assert "name no utterance, such as gone" in run.err


def test_decoder_omits_english_trigram_for_other_language(tmp_path, caplog):
    tokens = [*LETTERS, *"\u00c4\u00d6\u00dc"]
    np.save(tmp_path / "a.npy", build_token_frames(tokens, *"W", ("I", "A"), *"S", "|", "\u00dc"))
    (result,) = Decoder(Speller(tokens), rescorer=Rescorer(semantic=False)).decode(tmp_path)
    assert (result.text, "not English" in caplog.text) == ("WIS \u00dc", True)


def test_decode_names_bad_files_and_continues(tmp_path, cli, write_file):
    soundfile.write(tmp_path / "quiet.wav", np.zeros(8000), 8000)
    soundfile.write(tmp_path / "click.wav", np.ones(3) / 2, 8000)
    write_file("broken.mp3", "not audio")
    np.save(tmp_path / "scores.npy", build_text_frames("hi"))
    run = cli("decode", tmp_path, tmp_path / "scores.npy")
    assert (run.status, run.out) == (1, "click\nquiet\n")
    assert "broken.mp3: damaged" in run.err
    assert "scores.npy: scores need their model's --tokens" in run.err
    run = cli(
        "decode",
        tmp_path,
        tmp_path / "quiet.wav",
        "--tokens",
        write_file("tokens.txt", "<blk>\n|\na"),
    )
    assert "scores.npy: expected frames by 3 tokens" in run.err
    assert "quiet.wav: audio needs a --model" in run.err
    with pytest.raises(InputError, match="frames by channels"):
        Decoder(ScriptedModel()).decode_samples(np.zeros((2, 16_000)), 16_000)


def test_decode_never_overwrites_input(tmp_path, cli, write_file):
    soundfile.write(audio := tmp_path / "a.wav", np.zeros(8000), 8000)
    table, before = write_file("wav.scp", f"a {audio}\n"), audio.read_bytes()
    for output in (audio, table):
        assert "is an input too" in cli("decode", tmp_path, "-o", output, "--format", "text").err
    assert audio.read_bytes() == before


def test_decode_refuses_threshold_without_grammar(tmp_path, cli):
    assert "--threshold needs" in cli("decode", tmp_path, "--threshold", 0.9).err


def test_pocketsphinx_accepts_order_and_rejects_story(data, cli):
    story = data / "librispeech/test-other/1688/1688-142285-0002.flac"
    # The general pass starts this order with "any immediate arrest".
    audio = data / "coffee/speech/clean/05984e70-4ec7-4aaa-af56-8dbacf982486.flac"
    options = ("--grammar", COFFEE, "--format", "jsonl")
    order, other = map(json.loads, cli("decode", audio, story, *options).out.splitlines())
    expected = {"coffeeDrink": "iced coffee", "roast": "medium roast", "milkAmount": "milk"}
    assert (order["meaning"], other["in_grammar"]) == (expected, False)
    assert "so silly" in other["text"]
    run = cli("decode", audio, *options, "--target", "Order[size=small]")
    assert not json.loads(run.out)["in_grammar"]


@pytest.mark.parametrize("header", [False, True])
def test_decode_outputs_while_pipe_is_open(data, header, tmp_path):
    speech = np.pad(soundfile.read(data / ORDER, dtype="int16")[0], (0, 32_000))
    soundfile.write(tmp_path / "a.wav", speech, 16_000)
    command = [
        sys.executable,
        "-m",
        "semlat",
        "decode",
        "-",
        "--grammar",
        COFFEE,
        "--format",
        "jsonl",
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write((tmp_path / "a.wav").read_bytes() if header else speech.tobytes())
        process.stdin.flush()
        result = json.loads(process.stdout.readline())
        process.stdin.close()
    assert (result["meaning"], result["recording"], process.returncode) == (MEANING, "stdin", 0)


def test_decoder_understands_order_with_transformers_model(neural, data):
    (result,) = Decoder(WAV2VEC2, COFFEE).decode(data / ORDER)
    assert {name: value.lower() for name, value in result.understanding.meaning.items()} == MEANING


def test_decoder_refuses_missing_or_non_ctc_model(neural, tmp_path):
    with pytest.raises(SemlatError, match=r"is GPT2LMHeadModel; expected a CTC .* Whisper"):
        Decoder("distilbert/distilgpt2")
    with pytest.raises(SemlatError, match="cannot load the model"):
        Decoder(tmp_path)


def test_coffee_grammar_equals_benchmark_patterns(data, grammar):
    """In the two automata, the sets of states that any prefix reaches offer the same words."""
    context = yaml.safe_load((data / "coffee/rhino/coffee_maker.yaml").read_text())["context"]
    patterns = context["expressions"]["orderDrink"]
    as_jsgf = [
        " ".join(f"<{x[1:].split(':')[0]}>" if x[0] == "$" else x for x in entry.split()).translate(
            str.maketrans("[,]", "(|)")
        )
        for entry in patterns
    ]
    lists = "".join(
        f"<{name}> = {' | '.join(values)};\n" for name, values in context["slots"].items()
    )
    pair = [
        semlat.load_grammar(COFFEE),
        grammar(f"public <s> = {' | '.join(as_jsgf)};\n{lists}", "g.gram"),
    ]
    automata = [expand_grammar(entry.feature_free) for entry in pair]

    def find_successors(side, states):
        (first_arc, word, target, _), reached = automata[side], {}
        for arc in (
            arc for state in states for arc in range(first_arc[state], first_arc[state + 1])
        ):
            reached.setdefault(pair[side].network.words[word[arc]], set()).add(target[arc])
        return reached

    visited, unvisited, ends = set(), [(frozenset([0]),) * 2], 0
    while unvisited:
        if (states := unvisited.pop()) not in visited:
            visited.add(states)
            actual, expected = find_successors(0, states[0]), find_successors(1, states[1])
            assert actual.keys() == expected.keys()
            ends += pair[0].network.words[END] in actual
            unvisited += [(frozenset(actual[word]), frozenset(expected[word])) for word in actual]
    assert (len(patterns), ends > 0) == (80, True)


def test_decoder_accepts_new_list_and_per_call_target(grammar):
    rules = grammar("public <s> = <pick> | <reply>; <pick> = pick <item> {item}; <reply> = no;",
                    "g.gram", lists={"item": ["bolts"]})  # fmt: skip
    decoder = semlat.Decoder(ScriptedModel(*["pick hammers"] * 4), rules)

    def meaning(**options):
        (result,) = decoder.decode_samples(generate_bursts(1, 1), 16_000, **options)
        return result.understanding.meaning

    assert meaning() == {}
    decoder.grammar = decoder.grammar.with_list("item", {"hammers": 7})
    assert (meaning(target="reply"), meaning(target="pick"), meaning()) == ({}, *[{"item": 7}] * 2)


def test_decode_names_invalid_model(cli, write_file, grammar):
    for name in ("pocketsphnix", write_file("g.gram", "public <s> = no;")):
        assert "is no model" in cli("decode", write_file("a.wav", "x"), "--model", name).err
    with pytest.raises(TypeError, match="grammar="):
        semlat.Decoder(grammar("S -> 'no'"))


def test_pocketsphinx_rejects_other_speech_without_noise_floor(
    require_dependency, cli, write_file, tmp_path
):
    require_dependency(shutil.which("espeak-ng"), "espeak-ng is not on PATH")
    for id, text in {"a": "pick twelve hammers", "b": "where are the bolts"}.items():
        speak = ["espeak-ng", "-v", "en-us", "-s", "140", "-w", tmp_path / f"{id}.wav", text]
        subprocess.run(speak, check=True)
    rules = write_file("g.gram", "public <s> = pick (two | twelve) (hammers | nails) | yes | no;")
    run = cli("decode", tmp_path, "--grammar", rules)
    assert run.out.startswith("a pick twelve hammers\n")
    assert "rejected 1," in run.err
