"""Feature grammars, with NLTK as the reference implementation."""

import itertools
import re

import nltk
import numpy as np
import pytest

from semlat import InputError, Language, Parser, SemlatError, load_grammar


def parse_with_nltk(text, words):
    chart = nltk.parse.FeatureChartParser(nltk.grammar.FeatureGrammar.fromstring(text))
    return list(chart.parse(words))


def generate_feature_grammar(seed):
    random = np.random.default_rng(seed)

    def generate_value(depth):
        kind = random.choice(4, p=[0.4, 0.4, 0.2, 0] if depth == 0 else [0.5, 0.5, 0, 0])
        return [random.choice(["p", "q"]), "?" + random.choice(["x", "y"]), None][
            kind
        ] or generate_structure(depth + 1)

    def generate_structure(depth=0):
        return (
            "["
            + ", ".join(
                f"{name}={generate_value(depth)}" for name in "fgh" if random.random() < 0.4
            )
            + "]"
        )

    lines = ["%start S"]
    for index, name in enumerate("SABC"):
        for _ in range(3):
            pool = [
                "'a'",
                "'b'",
                *(later + generate_structure() for later in "SABC"[index + 1 :] * 2),
            ]
            lines.append(
                f"{name}{generate_structure()} -> {' '.join(random.choice(pool, random.integers(1, 3)))}"
            )
    return "\n".join(lines)


@pytest.mark.parametrize("seed", range(60))
def test_parse_count_matches_nltk_on_random_grammars(write_file, seed):
    text = generate_feature_grammar(seed)
    reference = nltk.parse.FeatureChartParser(nltk.grammar.FeatureGrammar.fromstring(text))
    sentences = [list(words) for n in range(1, 5) for words in itertools.product("ab", repeat=n)]
    sentences = [words for words in sentences if all(f"'{word}'" in text for word in words)]
    expected = [len(list(reference.parse(words))) for words in sentences]
    try:
        subject = Parser(load_grammar(write_file("g.fcfg", text)))
    except InputError:
        assert not any(expected)
    else:
        assert [subject.parse(words).count for words in sentences] == expected


def test_parse_count_matches_nltk_on_book_grammars(data):
    paths = sorted((data / "grammars/nltk-book").glob("*/*cfg"))
    comparison_count = 0
    for path in paths:
        text = path.read_bytes().decode("latin-1")
        kind = {".cfg": nltk.CFG, ".pcfg": nltk.PCFG, ".fcfg": nltk.grammar.FeatureGrammar}[
            path.suffix
        ]
        if "% include" in text:  # which NLTK cannot read either
            continue
        # Lambda values are text to us. As quoted text they are to NLTK too, whatever their logic.
        reference = kind.fromstring(
            re.sub(r"<(.*?)(?<!-)>", lambda m: repr(m[1].replace("\\", "L")), text)
        )
        if (
            not any(rule.is_lexical() for rule in reference.productions())
            or path.name == "chat_pnames.fcfg"
        ):
            continue
        chart = (nltk.parse.FeatureChartParser if path.suffix == ".fcfg" else nltk.ChartParser)(
            reference
        )
        spellings = {
            word.lower(): word
            for rule in reference.productions()
            for word in rule.rhs()
            if isinstance(word, str)
        }
        subject = Parser(load_grammar(path, encoding="latin-1"))
        random = np.random.default_rng(0)
        sampled = [
            sentence
            for sentence in itertools.islice(Language(subject.grammar).sample_sentences(), 40)
            if len(sentence) < 9
        ][:12]
        corrupted = [
            [*sentence[:-1], random.choice(list(spellings))][:: random.choice([1, -1])]
            for sentence in sampled
        ]
        for words in sampled + corrupted:
            if set(words) <= set(spellings):
                expected = len(list(chart.parse([spellings[word] for word in words])))
                assert subject.parse(words).count == expected, (path.name, words)
                comparison_count += 1
    assert comparison_count > 600


AGREEMENT = """
S -> NP[NUM=?n] VP[NUM=?n]
NP[NUM=?n] -> N[NUM=?n]
NP[NUM=pl] -> N[NUM=pl]
VP[NUM=?n] -> V[NUM=?n]
N[NUM=sg] -> 'Kim'
N[NUM=pl] -> 'dogs'
V[NUM=sg] -> 'runs'
V[NUM=pl] -> 'run'
"""
GAPS = "S -> NP VP | NP S/NP\nS/?x -> NP VP/?x\nVP -> V NP\nVP/?x -> V NP/?x\nNP/NP ->\nNP -> 'we' | 'it'\nV -> 'see'"
SHARING = """
S -> A[l=(1)[], r->(1)] | 'x' A[l=[v=1], r=[v=2]]
A[l=[v=1], r=[v=2]] -> 'differ'
A[l=[v=1], r=[w=2]] -> 'merge'
A[l=?s, r=?s] -> 'same'
"""
ALVEY_STYLE = "sigma -> x_1[+a, bar=2, slash=x_2[-b, ], ]\nx_1[+a, bar=2, p='m+', slash=x_2[]] -> 'y'\nx_1[slash=x_3[]] -> 'n'"


@pytest.mark.parametrize(
    ("text", "sentences"),
    [
        (AGREEMENT, ["Kim runs", "dogs run", "Kim run"]),
        (GAPS, ["we see it", "it we see", "we see", "it we see it"]),
        (SHARING, ["differ", "merge", "same", "x same", "x differ"]),
        (ALVEY_STYLE, ["y", "n"]),
        ("S -> A[f=?x] A[f=?x]\nA[f=?y] -> 'a'\nA[f=?z] -> 'a'\nA -> 'a'", ["a a"]),
        ("S -> A[f={a,b}, g=1]\nA[f={b,a}, +g] -> 'a'", ["a"]),
    ],
)
def test_parse_count_matches_nltk_on_duplicates_gaps_and_reentrancy(parser, text, sentences):
    subject = parser(text)
    assert [subject.parse(sentence).count for sentence in sentences] == [
        len(parse_with_nltk(text, sentence.split())) for sentence in sentences
    ]


def test_parser_accepts_context_sensitive_language(parser):
    rules = "S -> A[n=?n] B[n=?n] C[n=?n]\n"
    rules += "".join(
        f"{symbol}[n=one] -> '{symbol.lower()}'\n{symbol}[n=[s=?n]] -> {symbol}[n=?n] '{symbol.lower()}'\n"
        for symbol in "ABC"
    )
    counting = parser(rules)
    assert counting.parse(list("a" * 30 + "b" * 30 + "c" * 30)).count == 1
    assert not counting.parse(list("aabbc"))
    with pytest.raises(SemlatError, match="too many values"):
        Language(counting.grammar)


@pytest.mark.parametrize(
    "text",
    [
        "S[n=[s=?n]] -> S[n=?n]\nS[n=z] -> 'a'",
        "S -> A[n=z]\nA[n=[s=?n]] -> B[n=?n] E\nB[n=?n] -> A[n=?n]\nA[n=z] -> 'a'\nE ->",
        "S -> A[n=z]\nA[n=[s=?n]] -> B[n=?n]\nB[n=?n] -> C[n=?n]\nC[n=?n] -> D[n=?n]\nD[n=?n] -> A[n=?n]\nA[n=z] -> 'a'",
    ],
)
def test_grammar_rejects_unbounded_feature_growth(parser, text):
    with pytest.raises(InputError, match="grow without bound"):
        parser(text).parse("a")


def test_grammar_accepts_bounded_feature_growth(parser):
    assert (
        parser("S[bar=2, n=[s=?n]] -> S[bar=1, n=?n]\nS[bar=1, n=z] -> 'a'").parse("a").count == 2
    )
