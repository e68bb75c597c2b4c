import itertools
import math
import pickle
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ctc_frames import LETTERS, build_silence_frames, build_text_frames, build_token_frames
from semlat import CtcRecogniser, Result, Speller, Transcriber, load_lm
from semlat.lattice import n_best
from semlat.lm.estimation import estimate_ngrams
from semlat.lm.ngram import NgramModel
from semlat.lm.trie import build_trie

PIECES = ["\u2581a", "\u2581b", "a", "\u2581ab", "<blk>"]


@pytest.fixture(scope="module")
def english_transcriber():
    return Transcriber(Speller(LETTERS), load_lm())


@pytest.mark.parametrize("tokens", [["<blk>", "|", "a", "b"], PIECES], ids=["letters", "pieces"])
@pytest.mark.parametrize("seed", range(10))
def test_transcriber_scores_agree_with_brute_force(tokens, seed):
    lm = estimate_lm("a ab", "ba a a", "b", "ab aa")
    logits = 3 * np.random.default_rng(seed).normal(size=(5, len(tokens)))
    logprobs = logits - logits.max(axis=1, keepdims=True)
    alignments = defaultdict(list)
    for path in itertools.product(range(len(tokens)), repeat=5):
        text = "".join(tokens[id] for id, _ in itertools.groupby(path)).replace("<blk>", "")
        words = tuple(text.replace("|", " ").replace("\u2581", " ").split())
        alignments[words].append(logprobs[range(5), path].sum())
    in_vocabulary = {words for words in alignments if set(words) <= set(lm.vocabulary)}
    viterbi_total = max(
        max(alignments[words]) + 0.7 * lm.score_sentence(words) + 0.4 * len(words)
        for words in in_vocabulary
    )

    weights = {"acoustic": 1.0, "lm": 0.7, "words": 0.4}
    lattice = Transcriber(Speller(tokens), lm, weights=weights, beam=99)(logprobs)
    best = Result.from_best_path(lattice)
    assert best.total >= viterbi_total - 1e-4
    best_words = tuple(best.text.split())
    assert best.scores["acoustic"] <= np.logaddexp.reduce(alignments[best_words]) + 1e-4
    paths = [path for path in n_best(lattice, 20) if tuple(lattice.words(path)) in in_vocabulary]
    assert paths
    for path in paths:
        expected = lm.score_sentence(lattice.words(path))
        assert lattice.scores["lm"][path].sum() == pytest.approx(expected, abs=1e-4)


def test_transcriber_ranks_ambiguous_words_by_lm(english_transcriber):
    scores = build_token_frames(LETTERS, *"THE|", ("C", "S"), *"HIP|SAILED")
    assert (
        Result.from_best_path(Transcriber(Speller(LETTERS), None)(scores)).text == "THE CHIP SAILED"
    )
    lattice = english_transcriber(scores)
    assert [lattice.words(path)[1] for path in n_best(lattice, 2)] == ["SHIP", "CHIP"]


def test_transcriber_outputs_oov_word_with_times(english_transcriber):
    result = Result.from_best_path(
        english_transcriber(
            np.concatenate(
                [
                    build_silence_frames(0.6),
                    build_text_frames("to "),
                    build_silence_frames(1.2),
                    build_text_frames("zyxqwv"),
                    build_silence_frames(3),
                ]
            )
        )
    )
    assert result.text == "TO ZYXQWV"
    times = [time for word in result.words for time in (word.start, word.end)]
    assert times == pytest.approx([0.6, 0.7, 1.98, 2.32], abs=0.021)


def test_transcriber_keeps_case_and_punctuation():
    tokens = ["<blk>", "\u2581The", "\u2581sh", "\u2581ch", "ip", ",", "\u2581sailed", ".", "<unk>"]
    scores = build_token_frames(
        tokens, "\u2581The", ("\u2581ch", "\u2581sh"), "ip", "\u2581sailed", "."
    )
    assert (
        Result.from_best_path(
            Transcriber(Speller(tokens), load_lm(), weights={"lm": 0.5})(scores)
        ).text
        == "The ship sailed."
    )


def test_transcriber_decodes_silence_empty_and_long_input(english_transcriber):
    assert [
        Result.from_best_path(english_transcriber(emissions)).text
        for emissions in (build_silence_frames(1), build_silence_frames(0))
    ] == ["", ""]
    noise = np.random.default_rng(0).normal(
        size=(len(scores := build_text_frames("it is a long way " * 200)), len(LETTERS))
    )
    assert Result.from_best_path(english_transcriber(scores + noise)).text == " ".join(
        ["IT IS A LONG WAY"] * 200
    )
    assert math.isfinite(
        Result.from_best_path(english_transcriber(np.zeros((50, len(LETTERS))))).total
    )


def test_ctc_recogniser_applies_lm_to_free_text(english_transcriber, grammar):
    note = grammar("public <s> = note <builtin:text> {text} please;", "g.gram")
    scores = build_token_frames(LETTERS, *"NOTE|THE|", ("C", "S"), *"HIP|SAILED|PLEASE")
    without_lm, with_lm = (
        CtcRecogniser(note, Speller(LETTERS), transcriber=item)(scores)
        for item in (None, english_transcriber)
    )
    assert [item.understanding.meaning["text"] for item in (without_lm, with_lm)] == [
        "THE CHIP SAILED",
        "THE SHIP SAILED",
    ]
    assert with_lm.understanding.slots[0]["start"] == without_lm.understanding.slots[0]["start"]


def estimate_lm(*sentences):
    ngrams = estimate_ngrams([sentence.split() for sentence in sentences], 2)
    return NgramModel("toy", ngrams.vocabulary, build_trie(ngrams))


@pytest.mark.parametrize("text", ["i saw a cat", "plan b is a test", "the us and i"])
def test_transcriber_lm_score_equals_that_of_ngram_model(english_transcriber, text):
    result = Result.from_best_path(english_transcriber(build_text_frames(text)))
    assert result.scores["lm"] == pytest.approx(load_lm().score_sentence(text.split()), abs=1e-3)


@pytest.mark.parametrize("emitted", ["关掉卧室的灯", "关|掉|卧|室|的|灯", "关掉卧室的灯。"])
def test_transcriber_segments_chinese_characters_into_lm_words(emitted):
    lm = estimate_lm("关掉 卧室 的 灯", "我 是 的")
    tokens = ["<blk>", "|", *"关掉卧室的灯我是。"]
    close_calls = {"卧": ("我", "卧"), "室": ("是", "室")}
    scores = build_token_frames(tokens, *(close_calls.get(x, x) for x in emitted))
    result = Result.from_best_path(
        Transcriber(Speller(tokens), lm, weights={"lm": 3, "words": 0})(scores)
    )
    assert result.text.rstrip("。") == "关掉 卧室 的 灯"
    assert result.text.endswith(emitted[-1])
    assert result.scores["lm"] == pytest.approx(
        lm.score_sentence(result.text.rstrip("。").split()), abs=1e-3
    )


def test_transcriber_joins_latin_letters_between_chinese_characters():
    tokens = ["<blk>", *"关掉吧TV"]
    result = Result.from_best_path(
        Transcriber(Speller(tokens), None)(build_token_frames(tokens, *"关掉TV吧"))
    )
    assert result.text == "关 掉 TV 吧"


def test_transcriber_keeps_punctuation_at_start_of_word():
    tokens = ["<blk>", "\u2581to", "\u2581", "-", "5"]
    scores = build_token_frames(tokens, "\u2581to", "\u2581", "-", "5")
    assert Result.from_best_path(Transcriber(Speller(tokens), None)(scores)).text == "to -5"


def test_transcriber_names_hotwords_that_tokens_cannot_spell(caplog):
    Transcriber(Speller(LETTERS), None, favoured={"zoe": 2.0, "r2d2": 2.0})
    assert caplog.text.rstrip().endswith(": r2d2")


def test_transcriber_omits_lm_only_for_utterance_in_other_language():
    transcriber = Transcriber(Speller(LETTERS), load_lm(), checks_language=True)
    scores = build_token_frames(LETTERS, *"TAFADHALI|ZIMA|TAA|", ("Z", "W"), *"A|JIKONI")
    assert "lm" not in transcriber(scores).scores
    assert "lm" in transcriber(build_text_frames("ring tafadhalijikoni now")).scores


def test_transcriber_gives_each_thread_its_own_result(english_transcriber):
    texts = [" ".join([word] * 40) for word in ("NORTH", "SOUTH", "EAST", "WEST")] * 25
    emissions = [build_text_frames(text) for text in texts]
    with ThreadPoolExecutor(4) as executor:
        lattices = list(executor.map(english_transcriber, emissions))
    assert [Result.from_best_path(lattice).text for lattice in lattices] == texts


def test_transcriber_reads_tokens_and_lm_from_paths(write_file):
    tokens = write_file("tokens.txt", "<blk> 0\n| 1\nA 2\nB 3\n")
    unigrams = "-99 <s>\n-0.5 </s>\n-3 a\n-0.3 b\n"
    lm = write_file("lm.arpa", f"\\data\\\nngram 1=4\n\n\\1-grams:\n{unigrams}\n\\end\\\n")
    scores = np.log([[0.01, 0.01, 0.5, 0.48]])
    assert Result.from_best_path(Transcriber(tokens, None)(scores)).text == "A"
    assert Result.from_best_path(Transcriber(str(tokens), lm)(scores)).text == "B"


def test_transcriber_names_parameter_of_wrong_type():
    with pytest.raises(TypeError, match="speller must be"):
        Transcriber(3, None)
    with pytest.raises(TypeError, match="lm must be"):
        Transcriber(Speller(LETTERS), 3)


def test_transcriber_pickles():
    transcriber = Transcriber(Speller(LETTERS), estimate_lm("a reef", "a reef"), weights={"lm": 1})
    scores = build_token_frames(LETTERS, *"A|", ("B", "R"), *"EEF")
    transcriber(scores)
    assert Result.from_best_path(pickle.loads(pickle.dumps(transcriber))(scores)).text == "A REEF"
