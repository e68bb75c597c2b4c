"""A small sound file of each kind that semlat reads, and what a run would do with it."""
# ruff: noqa: E501

import gzip
import io
import json
import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import soundfile

import semlat
from reference_implementations import build_random_lattice
from robustness.damage import damage_bytes, damage_zip_member
from semlat import InputError, Rescorer, Result, SemanticScorer
from semlat.ctc.emissions import compute_log_probabilities
from semlat.errors import filter_errors
from semlat.formats.recordings import find_recordings
from semlat.formats.scores import read_scores
from semlat.formats.symbol_tables import SymbolTable
from semlat.formats.token_tables import read_tokens
from semlat.lm.ngram import NgramModel, read_ngrams
from semlat.lm.trie import build_trie
from semlat.phonetics.pronunciations import Pronunciations
from semlat.semantics.dictionary import Dictionary
from semlat.semantics.glossary import read_glossary
from semlat.semantics.statistics import derive_statistics
from semlat.semantics.table import Table, compile_table

WORDS = "<eps> 0\na 1\nb 2\nc 3\nd 4\n"
ARPA = """\\data\\
ngram 1=5
ngram 2=3
ngram 3=2

\\1-grams:
-99 <s> -0.3
-0.7 </s>
-0.5 a -0.2
-0.6 b -0.25
-0.9 c

\\2-grams:
-0.2 <s> a -0.1
-0.3 a b -0.15
-0.4 b </s>

\\3-grams:
-0.1 <s> a b
-0.2 a b </s>

\\end\\
"""
JSGF = """#JSGF V1.0 UTF-8 en;
grammar g; import <other.*>; /* a comment */
public <s> = /3/ (a | b c | d)+ {x} [<t>] | /1/ <o> <NULL> {out.n=2;} | <builtin:number?min=1;max=30>;
<t> = a <t> b* | "c d" {k:'v'} | <VOID> | <builtin:text>; // another
"""
ABNF = """#ABNF 1.0 UTF-8;
language en; mode voice; root $s; tag-format <semantics/1.0-literals>; meta "a" is "b";
public $s = /3/ (a | b!en)<1-3 /0.4/> {x} [$t] | $<other.gram#o> $NULL {!{y}!}<2>;
$t = a $t b<0-> | "c d" | $VOID | $GARBAGE;
"""
XML = """<?xml version="1.0" encoding="UTF-8"?>
<grammar version="1.0" xmlns="http://www.w3.org/2001/06/grammar" xml:lang="en" root="s">
<rule id="s" scope="public"><one-of><item weight="3">a<item repeat="0-2" repeat-prob="0.4">b</item>
<tag>out=1;</tag></item><item><ruleref uri="#t"/><ruleref special="NULL"/></item></one-of></rule>
<rule id="t"><token>c</token> "d &#97;"<ruleref uri="other.gram#o"/></rule></grammar>
"""
FCFG = """%start S
%errors missing=0.1 wrong=0.1
%subsumes S T U
%opposite T U
S[m=(?x + ?y), r=(1)[p=1.5], q->(1)] -> A[n=?n, v=?x] B[n=?n, v=?y]/A {tag} [0.5] | N[value=?x]
T[+t, s={a, 2}] -> 'a' L | X "b" [0.25]
U[f=<g(?x)>, w=$words] -> A[v=?x] <u v>
A[n=sg, v='a'] -> 'a' | A[n=sg]
B[n=?n, v=$number]/A -> 'b' |
<u v> -> 'd'
%number N 1 30
%text X
%list L list.txt
%layer lower
'd' -> 'c' 'c'
"""
CFG = "S -> A B [0.6] | S S [0.4]\nA -> 'a' | 'c' \"d\" # a comment\nB -> 'b' \\\n | A/B\nA/B ->\n"
GLOSSARY = 'term,definition\na,"b of c, or d"\nb,c; d\nc d,a\n'
ENTRIES = """{"term": "a", "definition": "b c", "pos": "noun", "forms": ["as"], "examples": ["a d"]}
{"term": "b", "definition": "c; d", "subjects": ["x y"], "classes": ["z"]}
"""
SNIPS = '{"Go": [{"data": [{"text": "a "}, {"text": "b c", "entity": "x"}]}, {"data": [{"text": "d"}]}]}'
SPANS = """{"text": "a b c", "intent": "Go", "spans": [{"start": 2, "end": 5, "tag": "x"}, [4, 5, "y"]]}
{"text": "a [d](x)"}
"""
CHANNEL = "semlat-channel-1\t-\tA\tB\n-\t0.9\t0.05\t0.05\nA\t0.1\t0.8\t0.1\nB\t10%\t0,2\t0.7\n"
CUT = """{"id": "c", "start": 0.0, "duration": 0.02, "channel": 0, "supervisions": [{"id": "s", "start": 0, "duration": 0.01}, {"id": "t", "start": 0.01, "duration": 0.01}], "recording": {"id": "r", "sources": [{"type": "file", "channels": [0], "source": "a.wav"}]}}
"""
_LM_TABLES = slice(36, 36 + (3 << 18))
"""Three tables of 65,536 numbers, which are nearly all of a small `.lm.bin`."""


_LATTICE_FORMATS = (
    *("kaldi", "kaldi-lattice", "kaldi-text", "kaldi-lattice-text"),
    *("slf", "slf-nodes", "pocketsphinx", "openfst", "nbest", "k2"),
)


class Sample(NamedTuple):
    data: bytes
    use: Callable
    damage: Callable = damage_bytes


def build_samples(directory):
    """By the name to give the file. The files that they refer to are written to `folder`."""
    (directory / "other.gram").write_text("#JSGF V1.0; grammar other; public <o> = d;")
    (directory / "list.txt").write_text("b\t1\nc d\n")
    (directory / "words.txt").write_text(WORDS)
    (directory / "a.wav").write_bytes(_encode_audio("WAV"))
    (directory / "sound.csv").write_text(GLOSSARY)
    (directory / "sound.fcfg").write_text(FCFG)
    (directory / "kaldi").mkdir()
    by_name = {name: Sample(text.encode(), use) for name, (text, use) in _TEXTS.items()}
    lattices = [_with_few_frames(build_random_lattice(seed, id=f"u{seed}")) for seed in (2, 3)]
    for format in _LATTICE_FORMATS:
        path = directory / f"sound.{format}"
        semlat.write_lattices(lattices, path, format, words=directory / "words.txt", n=3)
        by_name[f"lat.{format}"] = Sample(path.read_bytes(), _use_lattices)
    compile_table(read_glossary(directory / "sound.csv")).save(directory / "sound.npz")
    np.save(scores := io.BytesIO(), np.linspace(-9, 0, 12, dtype=np.float32).reshape(3, 4))
    return by_name | {
        "lat.gz": Sample(gzip.compress(by_name["lat.slf"].data, mtime=0), _use_lattices),
        "lat.scp": Sample(b"u sound.kaldi:3\nv sound.kaldi-text:3\nw sound.slf\n", _use_lattices),
        "member.pt": by_name["lat.k2"]._replace(damage=damage_zip_member),
        "table.npz": Sample(table := (directory / "sound.npz").read_bytes(), _use_table),
        "member.npz": Sample(table, _use_table, damage_zip_member),
        "lm.bin": Sample(_build_binary_lm(directory), _use_lm, _damage_outside_tables),
        "scores.npy": Sample(
            scores.getvalue(), lambda x: compute_log_probabilities(read_scores(x), 4)
        ),
        "speech.wav": Sample(_encode_audio("WAV"), _use_recordings),
        "speech.flac": Sample(_encode_audio("FLAC"), _use_recordings),
    }


def _with_few_frames(lattice):
    return replace(lattice, times=np.arange(lattice.num_states) / 100)


def _encode_audio(format):
    soundfile.write(stream := io.BytesIO(), np.sin(np.arange(160)) / 2, 8000, format=format)
    return stream.getvalue()


def _build_binary_lm(directory):
    from pocketsphinx import NGramModel

    (arpa := directory / "sound.arpa").write_text(ARPA)
    model = NGramModel.readfile(str(arpa))
    model.write(str(directory / "sound.lm.bin"), model.str_to_type("bin"))
    return (directory / "sound.lm.bin").read_bytes()


def _damage_outside_tables(data, random):
    rest = damage_bytes(data[: _LM_TABLES.start] + data[_LM_TABLES.stop :], random)
    return rest[: _LM_TABLES.start] + data[_LM_TABLES] + rest[_LM_TABLES.start :]


def _load_model(path):
    """As `load_lm`, but with no time spent on the cache."""
    ngrams = read_ngrams(path)
    return NgramModel(path.name, ngrams.vocabulary, build_trie(ngrams))


@cache
def _build_rescorer(directory):
    table = Table.load(directory / "sound.npz")
    semantic = SemanticScorer(Dictionary("sound", derive_statistics(table)))
    return Rescorer(_load_model(directory / "sound.arpa"), semantic=semantic)


def _check_lattice(lattice):
    best = Result.from_best_path(lattice)
    assert math.isfinite(best.total)
    json.dumps([vars(word) for word in best.words], allow_nan=False)


def _read_back(load, path):
    try:
        return load(path)
    except InputError as error:
        raise AssertionError("what was saved cannot be read") from error


def _use_lattices(path):
    errors, table = [], SymbolTable.read(path.with_name("words.txt"))
    lattices = list(semlat.read_lattices(path, words=table, on_error=errors.append))
    for lattice in lattices:
        _check_lattice(_build_rescorer(path.parent)(lattice).lattice)
    for format in ("jsonl", "slf-nodes", "kaldi-lattice", "k2"):
        semlat.write_lattices(lattices, "/dev/null", format, words=table, on_error=errors.append)
    if errors:
        raise errors[0]


def _use_lm(path):
    model = _load_model(path)
    assert math.isfinite(model.score_sentence(["a", "b", "c", "x"]))
    _check_lattice(model.apply(build_random_lattice(2), beam=5))
    model.compute_unigram_probabilities()


def _use_grammar(path):
    grammar = semlat.load_grammar(path)
    parser = semlat.Parser(grammar)
    for sentence in ("a b", "a", "c d a b", "two"):
        if best := parser.parse(sentence).best:
            json.dumps(best.as_dict(), ensure_ascii=False, allow_nan=False).encode()
    grammar.save(copy := path.with_name("copy.fcfg"))
    _read_back(semlat.load_grammar, copy)


def _use_targets(path):
    semlat.read_targets(path, _load_grammar_once(path.with_name("sound.fcfg")))


def _use_dictionary(table):
    dictionary = Dictionary("damaged", derive_statistics(table))
    assert 0 <= dictionary.activity(["a", "b", "as"]) <= 1
    _check_lattice(Rescorer(semantic=SemanticScorer(dictionary))(build_random_lattice(2)).lattice)


def _use_table(path):
    _use_dictionary(table := Table.load(path))
    compile_table(read_glossary(path.with_name("sound.csv")), table)


def _use_glossary(path):
    compile_table(read_glossary(path)).save(saved := path.with_name("copy.npz"))
    table = _read_back(Table.load, saved)
    _use_dictionary(table)


def _use_examples(path):
    semlat.learn(semlat.read_examples(path)).save(saved := path.with_name("copy.fcfg"))
    _read_back(semlat.load_grammar, saved)


def _use_weights(path):
    _check_lattice(
        Rescorer(semantic=False, weights=semlat.Weights.load(path))(build_random_lattice(2)).lattice
    )


def _use_lexicon(path):
    Pronunciations(semlat.load_pronunciations(path).listed)("dab")


def _use_recordings(path):
    errors = []
    for recording in filter_errors(find_recordings(path, "utf-8"), errors.append):
        recording.id.encode()
        assert all(np.isfinite(block).all() for block in recording.read_blocks(16_000))
    if errors:
        raise errors[0]


def _use_segments(path):
    path.with_name("wav.scp").write_text("r a.wav\n")
    _use_recordings(path.with_name("wav.scp"))


_load_grammar_once = cache(semlat.load_grammar)
_TEXTS = {
    "lm.arpa": (ARPA, _use_lm),
    "g.jsgf": (JSGF, _use_grammar),
    "g.abnf": (ABNF, _use_grammar),
    "g.grxml": (XML, _use_grammar),
    "g.fcfg": (FCFG, _use_grammar),
    "g.pcfg": (CFG, _use_grammar),
    "phrases.txt": ("# phrases\na b\t1\nc, d!\n", _use_grammar),
    "targets": ("u1 T[+t]\nu2 S[m='a'] | U\nu3\n", _use_targets),
    "glossary.csv": (GLOSSARY, _use_glossary),
    "glossary.jsonl": (ENTRIES, _use_glossary),
    "snips.json": (SNIPS, _use_examples),
    "spans.jsonl": (SPANS, _use_examples),
    "inline.md": ("## intent: Go\na [b [c](y)](x) \\[d\nStop\t[d](x) a\n", _use_examples),
    "weights.json": ('{"version": 1, "lattice": {"lm": 2}, "paths": {"a": -1.5}}', _use_weights),
    "channel.tsv": (CHANNEL, lambda path: semlat.load_channel(path).table),
    "lexicon.txt": ("a 0.5 EY1\na(2) AH0 # b\nbad B AE D\n", _use_lexicon),
    "symbols.txt": (WORDS, lambda path: SymbolTable.read(path).get_ids(["a"])),
    "tokens.txt": (
        "<blk> 0\n| 1\na 2\nb 3\n#0 4\n",
        lambda x: semlat.Speller(read_tokens(x)).spell("ab"),
    ),
    "utt2doc": ("u1 d\nu2 d\n", semlat.read_documents),
    "wav.scp": ("r a.wav\ns ./a.wav\n", _use_recordings),
    "kaldi/segments": ("u r 0.0 0.01\nv r 0.01 -1 0\n", _use_segments),
    "cuts.jsonl": (CUT, _use_recordings),
}
NAMES = [*_TEXTS, *(f"lat.{format}" for format in (*_LATTICE_FORMATS, "gz", "scp")), "member.pt"]
NAMES += ["table.npz", "member.npz", "lm.bin", "scores.npy", "speech.wav", "speech.flac"]
