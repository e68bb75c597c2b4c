import itertools
import math
import shutil
import subprocess

import pytest

from reference_grammars import (
    build_grammar_from_rules,
    build_random_rules,
    compute_log,
    compute_sentence_weight,
)
from reference_implementations import build_random_lattice, compute_sentence_scores
from semlat import Parser, Recogniser, compile_grammar
from semlat.grammar.automaton import expand_grammar
from semlat.grammar.depth import limit_embedding_depth
from semlat.lattice import END, n_best

LEXICON = {"a": ["x"], "b": ["x y", "y y"], "c": ["x y"]}


@pytest.fixture
def lang(write_file):
    write_file("words.txt", "<eps> 0\nA 1\nB 2\nC 3\n")
    write_file(
        "lexicon.txt", "".join(f"{word} {x}\n" for word, item in LEXICON.items() for x in item)
    )
    return write_file("tokens.txt", "<blk> 0\nx 1\ny 2\n#0 3\n").parent


def compute_best_scores(graph, labels):
    """By brute force: the best score of each output for these labels."""
    reached = {(0, ()): 0.0}
    for label in (*labels, None):
        before = reached
        reached = {}
        for (state, words), total in before.items():
            for _, target, arc_label, output, score in zip(
                *graph.take(graph.source == state), strict=True
            ):
                if (label is None) == (target == END) and label in (arc_label, None):
                    key = target, words + (" abc"[output],) * bool(output)
                    reached[key] = max(reached.get(key, -math.inf), total + score)
    return {words: total for (_, words), total in reached.items()}


@pytest.mark.parametrize("seed", range(12))
def test_compile_grammar_hlg_equals_brute_force(lang, seed):
    rules = build_random_rules(seed, "regular")
    if not build_grammar_from_rules(rules).feature_free.rules:
        return
    graph = compile_grammar(build_grammar_from_rules(rules), lang, lang / "HLG.pt")
    sentences = [item for n in range(5) for item in itertools.product("abc", repeat=n)]
    for frames in list(itertools.product(range(3), repeat=4))[seed % 3 :: 3]:
        tokens = " ".join(" xy"[token] for token, _ in itertools.groupby(frames) if token)
        expected = {
            words: compute_log(probability)
            for words in sentences
            if tokens in map(" ".join, itertools.product(*(LEXICON[word] for word in words)))
            and (probability := compute_sentence_weight(rules, list(words), max))
        }
        assert compute_best_scores(graph, frames) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(30))
def test_limit_embedding_depth_converges_to_full_grammar(seed):
    unrestricted = build_grammar_from_rules(build_random_rules(seed))
    for words in (list(item) for n in (1, 3) for item in itertools.product("ab", repeat=n)):
        parses = (
            Parser(item).find_best_parse(words)
            for item in (
                limit_embedding_depth(unrestricted, 1),
                limit_embedding_depth(unrestricted, 8),
                unrestricted,
            )
        )
        shallow, deep, exact = (parse.score if parse else -math.inf for parse in parses)
        assert shallow <= deep + 1e-9
        assert deep == pytest.approx(exact)
    feature_free = limit_embedding_depth(unrestricted, 1).feature_free
    assert not feature_free.rules or expand_grammar(feature_free)


@pytest.mark.parametrize("seed", range(60))
def test_recogniser_nbest_equals_brute_force(seed):
    rules = build_random_rules(seed)
    lattice = build_random_lattice(seed, ("", "a", "b", "c"))
    scored = (
        (total + compute_log(compute_sentence_weight(rules, words.split(), max)))
        for words, total in compute_sentence_scores(lattice).items()
    )
    if expected := sorted((total for total in scored if total > -math.inf), reverse=True)[:4]:
        nbest_lattice = Recogniser(build_grammar_from_rules(rules)).find_sentences(lattice, 4)
        assert [
            nbest_lattice.totals[path].sum() for path in n_best(nbest_lattice, 9)
        ] == pytest.approx(expected)


def test_compile_command_writes_openfst_graph_with_optional_silence(kaldi, lang, write_file, cli):
    write_file("tokens.txt", "<eps> 0\nx 1\ny 2\nSIL 3\n")
    assert not cli(
        "compile", write_file("g.cfg", "S -> 'a' 'c'"), "--lang", lang, "-o", lang / "HLG.fst.txt"
    ).status
    frames = write_file(
        "frames.txt",
        "".join(
            f"{index} {index + 1} {x + 1} {x + 1}\n"
            for index, x in enumerate([3, 1, 1, 3, 0, 1, 2])
        )
        + "7\n",
    )
    for name in (frames, lang / "HLG.fst.txt"):
        subprocess.run([shutil.which("fstcompile"), name, f"{name}.bin"], check=True)
    product = subprocess.check_output(["fstcompose", f"{frames}.bin", lang / "HLG.fst.txt.bin"])
    rows = [
        line.split() for line in subprocess.check_output("fstprint", input=product).splitlines()
    ]
    assert [int(row[3]) for row in rows if len(row) > 3 and int(row[3])] == [1, 3]


def test_compile_grammar_reads_grammar_from_path(lang, write_file):
    graph = compile_grammar(write_file("g.cfg", "S -> 'a' 'c'"), lang, lang / "G.txt", "G")
    assert compute_best_scores(graph, [1, 3]) == {("a", "c"): 0.0}
    with pytest.raises(TypeError, match="grammar must be"):
        compile_grammar(3, lang, lang / "G.txt")


def test_compile_command_rejects_unsuitable_lang_directory(lang, write_file, cli):
    run = cli(
        "compile",
        "--grammar",
        write_file("g.cfg", "S -> 'a' 'z'"),
        "--lang",
        lang,
        "-o",
        lang / "G.pt",
    )
    assert (run.status, "lacks a word of every sentence" in run.err) == (1, True)
    run = cli("compile", write_file("g.cfg", "S -> 'a'"), "--lang", lang, "-o", lang / "words.txt")
    assert "is an input too" in run.err
    assert not (lang / "G.pt").exists()
