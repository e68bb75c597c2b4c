"""Each file that users type or save, in the forms that it really comes in."""
# ruff: noqa: E501

import gzip
import json
import os
import re
import unicodedata

import numpy as np
import pytest
import soundfile

import semlat
from reference_implementations import compute_sentence_scores, format_nbest_line
from semlat import InputError
from semlat.errors import filter_errors, raise_error
from semlat.evaluation.normalisation import Normaliser
from semlat.formats.recordings import find_recordings
from semlat.formats.symbol_tables import SymbolTable
from semlat.lattice.symbols import normalize_word
from semlat.semantics.glossary import read_glossary
from semlat.semantics.table import compile_table

SENTENCE = "café au lait"
SRGS = '<grammar version="1.0" xmlns="http://www.w3.org/2001/06/grammar" xml:lang="fr" root="thé">'


def parse_sentence(path, transliterate):
    best = semlat.Parser(semlat.load_grammar(path)).parse(transliterate(SENTENCE)).best
    return best.tree, best.meaning


def load_targets(path, transliterate):
    (grammar := path.with_name("g.fcfg")).write_text(
        transliterate("thé[v='café'] -> 'lait'"), "utf-8"
    )
    loaded = semlat.load_grammar(grammar)
    return {
        id: loaded.with_target(x).vocabulary for id, x in semlat.read_targets(path, loaded).items()
    }


def load_references(path, transliterate):
    return {
        id: [*map(normalize_word, words)] for id, words in semlat.read_transcripts(path).items()
    }


def load_glossary(path, transliterate):
    table = compile_table(read_glossary(path))
    return table.words.tobytes().decode(), table.tokens.tolist(), table.headword.tolist()


def load_lists(path, transliterate):
    return [
        (
            entry.id,
            {normalize_word(text): score for text, score in compute_sentence_scores(entry).items()},
        )
        for entry in semlat.read_lattices(path)
    ]


def load_examples(path, transliterate):
    return semlat.read_examples(path)


def load_recordings(path, transliterate):
    entries = filter_errors(find_recordings(path, "utf-8-sig"), raise_error)
    return [(entry.id, entry.path) for entry in entries]


FILES = {
    "text": ("thé café au lait\nu2 lait\n", load_references),
    "utt2doc": ("thé thé\nu2 thé\n", lambda path, _: semlat.read_documents(path)),
    "spellings": ("café lait\nau lait\n", lambda x, transliterate: Normaliser().with_variants(x)(transliterate("café"))),
    "targets": ("thé thé[v='café']\nu2 thé\n", load_targets),
    "glossary.csv": ("term,definition\ncafé,au lait\nlait,café café\n", load_glossary),
    "glossary.txt": ("café - au lait\nlait - café café\n", load_glossary),
    "glossary.jsonl": ('{"term": "café", "definition": "au lait"}\n' * 2, load_glossary),
    "phrases.txt": ("lait\ncafé au lait\n", parse_sentence),
    "g.gram": ("#JSGF V1.0;\ngrammar g;\npublic <thé> = <x> lait {v=thé};\n<x> = café au | a;\n", parse_sentence),
    "g.abnf": ("#ABNF 1.0;\nlanguage fr;\nroot $thé;\n$thé = café au lait {v='thé'} | a;\n", parse_sentence),
    "g.grxml": (f'{SRGS}\n<rule id="thé">café au\nlait</rule></grammar>\n', parse_sentence),
    "g.cfg": ("S -> thé 'lait'\nthé -> 'café' 'au' | 'a'\n", parse_sentence),
    "g.fcfg": ("S[thé=?thé] -> thé[v=?thé] 'lait'\nthé[v=thé] -> 'café au' [0.5]\n", parse_sentence),
    "inline.txt": ("## intent: thé\n[café](thé) au lait\n[lait](thé)\n", load_examples),
    "examples.jsonl": ('{"text": "[café](thé) au lait", "intent": "thé"}\n' * 2, load_examples),
    "snips.json": ('{"thé": [{"data":\n[{"text": "café", "entity": "thé"}, {"text": " au"}]}]}\n', load_examples),
    "nbest.jsonl": (
        '{"id": "thé", "hypotheses": [{"text": "café au lait"}, {"text": "lait"}]}\n' * 2, load_lists,
    ),
    "weights.json": ('{"lattice":\n{"lm": 2}}\n', lambda path, _: semlat.Weights.load(path)),
    "channel.tsv": (
        "semlat-channel-1 - thé\n- 0.9 0.1\nthé 0.2 0.8\n",
        lambda path, _: ((other := semlat.load_channel(path)).phones, other.table.tolist()),
    ),
    "lexicon.txt": ("café K F # c\nlait L\n", lambda x, _: dict(semlat.load_pronunciations(x).listed)),
    "words.txt": ("<eps> 0\ncafé 1\nlait 2\n", lambda x, transliterate: SymbolTable.read(x).get_ids([transliterate("café")])),
    "tokens.txt": (
        "<blk> 0\n▁café 1\n▁lait 2\n", lambda x, transliterate: semlat.Speller.read(x).spell(transliterate("café")),
    ),
    "wav.scp": ("thé a.wav\nu2 b.wav\n", load_recordings),
}  # fmt: skip
FORMS = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "joined files": lambda text: "".join(f"\ufeff{line}" for line in text.splitlines(True)),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "blank lines": lambda text: text.replace("\n", "\n\n \t\n"),
    "trailing blanks": lambda text: text.replace("\n", " \t\n"),
    "indents": lambda text: text.replace("\n", "\n  "),
    "tabs": lambda text: text.replace(" ", "\t"),
    "no-break spaces": lambda text: re.sub(
        r"(?<=\w) (?=au|lait|\d\n)|(?<=thé) (?!')", "\u00a0", text
    ),
    "capitals": lambda text: re.sub("café|lait", lambda word: word[0].upper(), text),
    "decomposed": lambda text: unicodedata.normalize("NFD", text),
    "pasted marks": lambda text: text.replace("café", "\u200eca\u00adfé"),
    "gzip": lambda text: gzip.compress(text.encode()),
}
SCRIPTS = {
    "Latin": ("café", "lait", "thé"),
    "Cyrillic": ("кофе", "молочный", "чай"),
    "Devanagari": ("कॉफ़ी", "दूध", "चाय"),
    "Thai": ("น้ำ", "นมสด", "ชาเย็น"),
    "Arabic": ("قَهوة", "حليب", "شاي"),
    "Hangul": ("커피", "우유", "차"),
}
EXEMPT_FILES = {
    "tabs": ("phrases.txt", "inline.txt", "glossary.csv", "glossary.txt"),  # a tab ends a field
    # A slot's value keeps the spelling that it has in the file.
    "capitals": ("phrases.txt", "inline.txt", "examples.jsonl", "snips.json"),
    "pasted marks": ("phrases.txt",),
}
NO_TABS = ("glossary.jsonl", "examples.jsonl", "snips.json", "nbest.jsonl", "g.abnf")
"""JSON has none in a string, nor ABNF in its header."""


@pytest.mark.parametrize(
    ("name", "form"),
    [(x, form) for x in FILES for form in FORMS if x not in EXEMPT_FILES.get(form, ())],
)
def test_reader_gives_clean_result_or_names_line(write_file, name, form):
    text, read = FILES[name]
    clean = read(write_file(name, text), str)
    assert clean
    path = write_file(name, FORMS[form](text))
    if form == "tabs" and name in NO_TABS:
        with pytest.raises(InputError, match=r"line \d"):
            read(path, str)
    else:
        assert read(path, str) == clean


@pytest.mark.parametrize("script", SCRIPTS)
@pytest.mark.parametrize("name", FILES)
def test_reader_keeps_any_script(write_file, name, script):
    def transliterate(text):
        for latin, other in zip(SCRIPTS["Latin"], SCRIPTS[script], strict=True):
            text = text.replace(latin, other)
        return text

    text, read = FILES[name]
    text = text.replace("{v=thé}", "").replace("{v='thé'}", "")
    clean = repr(read(write_file(name, text), str))
    decomposed = write_file(name, unicodedata.normalize("NFD", transliterate(text)))
    assert repr(read(decomposed, transliterate)) == transliterate(clean)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "latin-1"])
@pytest.mark.parametrize(
    "name", sorted(FILES.keys() - {"g.gram", "g.abnf", "g.grxml", "weights.json"})
)
def test_reader_names_other_encoding(write_file, name, encoding):
    text, read = FILES[name]
    path = write_file(name, text.encode(encoding, "replace"))
    with pytest.raises(InputError, match="--encoding"):
        read(path, str)


def test_file_name_matches_id_with_decomposed_accents(write_file, cli, tmp_path):
    decomposed = unicodedata.normalize("NFD", "thé 1")
    write_file(f"{decomposed}.slf", "N=2 L=1\nI=0\nI=1\nJ=0 S=0 E=1 W=a a=-1 l=-1\n")
    write_file("b.jsonl", format_nbest_line(unicodedata.normalize("NFD", "thé_2"), "b"))
    documents = write_file("utt2doc", "thé_1 d\nthé_2 d\n")
    run = cli("rescore", tmp_path, "--no-semantic", "--documents", documents)
    assert (run.out, "not in the list" in run.err) == ("thé_2 b\nthé_1 a\n", False)
    soundfile.write(audio := tmp_path / f"{decomposed}.wav", np.zeros(9), 8000)
    assert [entry.id for entry in find_recordings(audio, "utf-8")] == ["thé_1"]


def test_undecodable_file_name_gives_id(write_file, cli):
    path = write_file("th\udce9.slf", "N=2 L=1\nI=0\nI=1\nJ=0 S=0 E=1 W=a a=-1 l=-1\n")
    assert json.loads(cli("convert", path, "--format", "jsonl").out)["id"] == "th\\udce9"


def test_grammar_finds_file_with_decomposed_accents(write_file, parser):
    write_file(unicodedata.normalize("NFD", "thé.txt"), "lait\n")
    write_file(unicodedata.normalize("NFD", "thé.gram"), "grammar thé; public <x> = lait;")
    assert parser("S -> L\n%list L thé.txt").parse("lait")
    assert parser("import <thé.x>; public <s> = <x>;", "g.gram").parse("lait")


def test_load_grammar_reads_pipe():
    reader, writer = os.pipe()
    os.write(writer, b"#JSGF V1.0; public <s> = go;")
    os.close(writer)
    assert semlat.load_grammar(f"/dev/fd/{reader}").vocabulary == ["go"]
    os.close(reader)


@pytest.mark.parametrize("riff_size", [0, 8, 36])
def test_recording_reads_wav_with_unfinished_header(write_file, tmp_path, riff_size):
    samples = np.arange(-400, 400, dtype=np.int16)
    soundfile.write(path := tmp_path / "a.wav", samples, 16_000)
    data = path.read_bytes()
    killed = write_file("b.wav", b"RIFF%c\0\0\0%b\0\0\0\0%b" % (riff_size, data[8:40], data[44:]))
    (recording,) = find_recordings(killed, "utf-8")
    assert (np.concatenate([*recording.read_blocks(16_000)]) * 32768 == samples).all()
