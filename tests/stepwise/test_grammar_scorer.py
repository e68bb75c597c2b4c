"""The grammar scorer against brute force over texts, and with real token tables."""

import functools
import itertools
import math
import pickle
import random
import re

import numpy as np
import pytest

from reference_grammars import (
    build_grammar_from_rules,
    build_random_rules,
    compute_log,
    compute_sentence_weight,
)
from semlat import Grammar, GrammarTokenScorer, InputError, Parser, SemlatError, Speller
from semlat.grammar.model import ANY_WORD
from semlat.grammar.types.written_forms import verbalize_word
from semlat.stepwise import grammar_words

WORDS = ("a", "ab", "bab")
MAX_WORDS = 4
LETTERS = ["<blk>", "|", *"abcdefghijklmnopqrstuvwxyz0123456789'.,-:"]
BYTES = ["<blk>", "\u2581the", *(f"<0x{byte:02X}>" for byte in range(256))]
SPACES = {"characters": "|", "sentencepiece": "\u2581", "gpt2": "\u0120", "subword-nmt": " "}


def build_random_table(seed, notation):
    """Return a speller and the text of each token. Some tokens span several words."""
    texts = [" ", *"abAB,."]
    if notation != "characters":
        rng = random.Random(seed)
        texts += [" a", " B", "b a", "a.", "b,a"]
        texts += ["".join(rng.choices("aabbAB ,", k=rng.randint(2, 4))) for _ in range(12)]
    texts = [
        text
        for text in dict.fromkeys(re.sub(" +", " ", x) for x in texts)
        if text == " " or text.strip()
    ]
    names = [text.replace(" ", SPACES[notation]) for text in texts]
    if notation == "subword-nmt":
        texts = [text for text in texts if " " not in text]
        names = [*texts, *(f"{text}@@" for text in texts)]
        texts = [*(f"{text} " for text in texts), *texts]
    return Speller(["<blk>", "<|en|>", *names]), ["", "", *texts]


def list_truncated_sentences(rules):
    """The first MAX_WORDS + 1 words of every sentence, by fixed-point iteration."""
    sets = {name: set() for name in "SABC"}
    size = -1
    while size < (size := sum(map(len, sets.values()))):
        for rule in rules:
            strings = {()}
            for part in rule.rhs:
                tails = {(part,)} if isinstance(part, str) else sets[part.name]
                strings = {
                    head + tail
                    for length in set(map(len, strings))
                    for tail in {x[: MAX_WORDS + 1 - length] for x in tails}
                    for head in strings
                    if len(head) == length
                }
            sets[rule.lhs.name] |= strings
    return sets["S"]


def split_text(text):
    """The last item is the unfinished word, which is empty after a separator."""
    *words, rest = re.split("[ ,.]+", text.lower())
    return (*filter(None, words), rest)


def score_tokens(scorer, token_ids):
    state, total = scorer.get_start_state(), 0.0
    for token_id in token_ids:
        total += float(scorer.score_next_tokens(state)[token_id])
        state = scorer.advance_state(state, token_id)
    return total + scorer.score_end(state)


def score_text(scorer, text):
    """Spell `text` in LETTERS or BYTES."""
    if scorer.speller.tokens == BYTES:
        return score_tokens(scorer, [2 + byte for byte in text.encode()])
    return score_tokens(scorer, [LETTERS.index(x) for x in text.replace(" ", "|")])


def build_scorer(text, tokens=LETTERS, **options):
    return GrammarTokenScorer(Grammar.from_string(text), Speller(tokens), **options)


@pytest.mark.parametrize("notation", SPACES)
@pytest.mark.parametrize("shape", ["regular", "any"])
@pytest.mark.parametrize("seed", range(5))
def test_grammar_scorer_allows_exactly_viable_prefixes(seed, shape, notation):
    rules = build_random_rules(seed, shape, WORDS)
    sentences = list_truncated_sentences(rules)
    prefixes = {
        (*sentence[:count], word[:length])
        for sentence in sentences
        for count, word in enumerate((*sentence, ""))
        for length in range(len(word) + 1)
    }
    compute_weight = functools.cache(lambda words: compute_sentence_weight(rules, words, max))
    speller, texts = build_random_table(seed, notation)
    scorer = GrammarTokenScorer(build_grammar_from_rules(rules), speller)
    rng = random.Random(seed)
    for _ in range(15):
        state, text, total = scorer.get_start_state(), "", 0.0
        while len(words := tuple(filter(None, split_text(text)))) < MAX_WORDS and len(text) < 15:
            end_score = scorer.score_end(state)
            assert math.isfinite(end_score) == (words in sentences), text
            if words in sentences:
                assert total + end_score == pytest.approx(
                    compute_log(compute_weight(words)), abs=1e-4
                )
            scores = scorer.score_next_tokens(state)
            for token_id, token_text in enumerate(texts):
                if len(prefix := split_text(text + token_text)) <= MAX_WORDS + 1:
                    has_long_gap = re.search("[ ,.]{5}([,.]| [ ,.])", text + token_text)
                    expected = prefix in prefixes and not has_long_gap
                    assert np.isfinite(scores[token_id]) == expected, (text, token_text)
                assert np.isfinite(scores[token_id]) == bool(scorer.advance_state(state, token_id))
            if not (allowed_ids := [x for x in range(2, len(texts)) if np.isfinite(scores[x])]):
                break
            token_id = rng.choice(allowed_ids)
            state = scorer.advance_state(state, token_id)
            text += texts[token_id]
            total += float(scores[token_id])


@pytest.mark.parametrize("notation", ["characters", "gpt2"])
@pytest.mark.parametrize("shape", ["regular", "any"])
@pytest.mark.parametrize("seed", range(5))
def test_soft_grammar_scorer_rewards_only_complete_sentences(seed, shape, notation):
    rules = build_random_rules(seed, shape, WORDS)
    sentences = list_truncated_sentences(rules)
    speller, texts = build_random_table(seed, notation)
    scorer = GrammarTokenScorer(build_grammar_from_rules(rules), speller, soft=True, bonus=1.5)

    def count_matched_words(words):
        lengths = [x for x in range(1, len(words) + 1) if words[:x] in sentences]
        counts = [length + count_matched_words(words[length:]) for length in lengths]
        return max([*counts, count_matched_words(words[1:])]) if words else 0

    rng = random.Random(seed)
    for _ in range(60):
        token_ids = rng.choices(range(len(texts)), k=rng.randrange(8))
        words = tuple(filter(None, split_text("".join(texts[x] for x in token_ids))))
        if len(words) <= MAX_WORDS:
            expected = 1.5 * count_matched_words(words)
            assert score_tokens(scorer, token_ids) == pytest.approx(expected, abs=1e-4), words


def test_soft_grammar_scorer_gives_bonus_by_character():
    scorer = build_scorer("S -> 'stop' 'now'", soft=True, bonus=2.0)
    state, scores = scorer.get_start_state(), []
    for letter in "stop|nx":
        scores.append(float(scorer.score_next_tokens(state)[LETTERS.index(letter)]))
        state = scorer.advance_state(state, LETTERS.index(letter))
    assert scores == pytest.approx([0.5, 0.5, 0.5, 0.5, 0, 2 / 3, -2 - 2 / 3])


def test_grammar_scorer_forbids_everything_after_forbidden_token():
    scorer = build_scorer("S -> 'go'")
    start = scorer.get_start_state()
    assert scorer.advance_state(start, 0) == start
    state = scorer.advance_state(start, LETTERS.index("x"))
    assert np.isneginf(scorer.score_next_tokens(state)).all()
    assert scorer.score_end(state) == -math.inf
    assert not scorer.score_next_tokens(start).flags.writeable


@pytest.mark.parametrize(
    ("sentence", "accepted", "rejected"),
    [
        ("3.5", ["3.5", "3.5."], ["35", "3 5", "3. 5", "-3.5"]),
        ("3 5", ["3 5", "3, 5"], ["3.5", "3,5", "35", "3 -5"]),
        ("-5", ["-5"], ["5", "- 5"]),
        ("t-shirt", ["T-shirt", "t shirt", "Tshirt"], ["t.shirt"]),
        ("wifi on", ["Wi-Fi on", "wifi-on", " \u201cWiFi\u201d\u2026 on!"], ["wi fi on", "wifion"]),
        ("a.m.", ["a.m.", "AM", "a.m"], ["a m"]),
        ("don't", ["Don\u2019t", "DON'T"], ["dont"]),
        ("école straße", ["ÉCOLE STRASSE", "École Straße"], ["ecole straße"]),
        ("关 灯 tv 吧", ["关灯TV吧。", "关 灯 tv 吧"], ["关灯t v吧", "关灯"]),
        ("卧室", ["卧室", "卧 室"], ["卧"]),
    ],
)
def test_grammar_scorer_spells_written_forms(sentence, accepted, rejected):
    scorer = GrammarTokenScorer(Grammar.from_phrases([sentence]), Speller(BYTES))
    assert [text for text in accepted + rejected if score_text(scorer, text) == 0] == accepted


def test_grammar_scorer_reads_numerals_as_parser_does():
    numerals = "0 5 12 20 25 100 105 115 120 125 999 007 3.5 21.05".split()  # noqa: SIM905
    readings = [verbalize_word(numeral)[0] for numeral in numerals]
    readings += [("one", "hundred", "and", "five"), ("one", "oh", "five"), ("twenty-five",)]
    for reading, numeral in zip(readings, [*numerals, "105", "105", "25"], strict=True):
        scorer = GrammarTokenScorer(Grammar.from_phrases([" ".join(reading)]), Speller(LETTERS))
        assert [x for x in numerals if score_text(scorer, x) == 0] == [numeral], reading


def test_grammar_scorer_does_not_lead_numeral_to_dead_end():
    scorer = build_scorer("S -> 'twenty' | 'one' 'hundred' 'fifteen' | 'seventy' 'one'")
    complete, unfinished = [], [("", scorer.get_start_state())]
    while unfinished:
        text, state = unfinished.pop()
        scores = scorer.score_next_tokens(state)
        digits = [x for x in "0123456789" if np.isfinite(scores[LETTERS.index(x)])]
        unfinished += [(text + x, scorer.advance_state(state, LETTERS.index(x))) for x in digits]
        complete += [text] * (not digits)
    assert sorted(complete) == ["100", "115", "20", "70", "71"]  # "100 fifteen", "70 one"


@pytest.mark.parametrize(
    ("type_name", "spoken", "written"),
    [
        ("currency", "twelve dollars and fifty cents", "$12.50"),
        ("time", "nine forty five", "9.45"),
        ("time", "nine forty five p m", "9:45pm"),
        ("number", "one thousand five hundred", "1,500"),
        ("date", "march third", "March 3rd"),
    ],
)
def test_grammar_scorer_takes_builtin_types(type_name, spoken, written):
    grammar = Grammar.from_string(f"#JSGF V1.0; grammar g; public <s> = say <builtin:{type_name}>;")
    scorer = GrammarTokenScorer(grammar, Speller(BYTES))
    parser = Parser(grammar)
    expected = parser.find_best_parse(f"say {spoken}".split()).score
    assert score_text(scorer, f"Say {spoken}.") == pytest.approx(expected, abs=1e-3)
    scorer = pickle.loads(pickle.dumps(scorer.with_written_forms(f"{written}.".split())))
    expected = parser.find_best_parse(f"say {written}".split()).score
    assert score_text(scorer, f"Say {written}.") == pytest.approx(expected, abs=1e-3)


def test_grammar_scorer_allows_written_form_only_where_all_its_words_fit():
    rules = "S -> 'a' 'five' 'dollars' | 'b' 'five' 'euros' 'dollars'"
    plain = build_scorer(rules, BYTES)
    scorer = plain.with_written_forms(["$5"])
    assert score_text(scorer, "a $5") == pytest.approx(math.log(0.5))
    assert score_text(plain, "a $5") == -math.inf
    state = functools.reduce(scorer.advance_state, [2 + x for x in b"b "], scorer.get_start_state())
    assert scorer.score_next_tokens(state)[2 + ord("$")] == -math.inf


@pytest.mark.parametrize("max_arcs", [0, 1000])
def test_grammar_scorer_matches_free_text(monkeypatch, max_arcs):
    monkeypatch.setattr(grammar_words, "_MAX_AUTOMATON_ARCS", max_arcs)
    scorer = build_scorer(f"S -> 'call' '{ANY_WORD}' 'now'", BYTES)
    accepted = ["Call Íñigo now.", "call now now", "call -5, now", "call x.org now"]
    rejected = ["call now", "call , now", "call \u2026 now", "call ann lee now", "call annnow"]
    assert [text for text in accepted + rejected if score_text(scorer, text) == 0] == accepted
    words = scorer.find_words([2 + byte for byte in b"Call Al now."])
    assert words == [("call", 0, 4), (ANY_WORD, 4, 7), ("now", 7, 11)]


@pytest.mark.parametrize(
    "rules",
    [
        "S -> N[n=?n] V[n=?n]\nN[n=1] -> 'a'\nN[n=2] -> 'b'\n"
        "V[n=1] -> 'c'\nV[n=2] -> 'b' | 'a' S 'c'",
        "S -> A[n=?n] B[n=?n] C[n=?n]\n"
        + "".join(
            f"{x.upper()}[n=0] -> '{x}'\n{x.upper()}[n=[s=?n]] -> '{x}' {x.upper()}[n=?n]\n"
            for x in "abc"
        ),
    ],
    ids=["agreement", "unbounded"],
)
def test_grammar_scorer_agrees_with_parser_on_features(rules):
    scorer = build_scorer(rules)
    parser = Parser(scorer.grammar)
    sentence_count = 0
    for words in (x for length in range(1, 7) for x in itertools.product("abc", repeat=length)):
        parse = parser.find_best_parse(words)
        expected = parse.score if parse else -math.inf
        assert score_text(scorer, " ".join(words)) == pytest.approx(expected, abs=1e-4)
        sentence_count += bool(parse)
    assert sentence_count >= 2


def test_grammar_scorer_applies_target():
    rules = "S -> 'turn' State\nState[v=on] -> 'on'\nState[v=off] -> 'off'"
    scorer = pickle.loads(pickle.dumps(build_scorer(rules, target="State[v=off]")))
    assert score_text(scorer, "turn off") == pytest.approx(math.log(0.5))
    assert score_text(scorer, "turn on") == -math.inf


def test_grammar_scorer_omits_sentences_that_tokens_cannot_spell(caplog):
    scorer = build_scorer("S -> 'x' 'straße' | 'y' 'да'")
    scores = scorer.score_next_tokens(scorer.get_start_state())
    assert np.isfinite(scores[[LETTERS.index("x"), LETTERS.index("y")]]).tolist() == [True, False]
    assert "да" in caplog.text
    with pytest.raises(InputError, match=r"spell no sentence.*да"):
        build_scorer("S -> 'y' 'да'")


def test_grammar_scorer_rejects_bad_arguments():
    with pytest.raises(SemlatError, match="bonus must be in"):
        build_scorer("S -> 'a'", bonus=-1)
    with pytest.raises(InputError, match="token_id must be in"):
        score_tokens(build_scorer("S -> 'a'"), [-1])
    with pytest.raises(InputError, match="not phones"):
        GrammarTokenScorer(Grammar.from_phrases(["a"]), Speller(["<blk>", "AH"], {"a": [["AH"]]}))


def test_grammar_scorer_takes_large_list():
    rng = random.Random(0)
    names = sorted({"".join(rng.choices("abcdefghij", k=7)) for _ in range(5000)})
    grammar = Grammar.from_string("S -> 'call' Name", lists={"Name": names[1:]})
    scorer = GrammarTokenScorer(grammar, Speller(LETTERS))
    expected = -math.log(len(names) - 1)
    assert score_text(scorer, f"call {names[77]}.") == pytest.approx(expected, abs=1e-4)
    assert score_text(scorer, f"call {names[0]}.") == -math.inf
