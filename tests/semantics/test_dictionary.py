import itertools
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from semlat import InputError, load_dictionary
from semlat.semantics.dictionary import BUNDLED_TABLE
from semlat.semantics.table import Table

TINY_GLOSSARY = "cat\tsmall furry pet\ncat\tjazz player\ndog\tloyal furry pet\nsea\tsalt water\n"


@pytest.fixture
def tiny_dictionary(write_file):
    return load_dictionary(write_file("tiny.tsv", TINY_GLOSSARY))


def test_association_is_intersection_over_union_of_merged_senses(tiny_dictionary):
    assert tiny_dictionary.primitives("cat") == {"small", "furry", "pet", "jazz", "player"}
    assert (
        tiny_dictionary.association("cat", "dog")
        == tiny_dictionary.association("DOG", "Cat")
        == 2 / 6
    )
    assert tiny_dictionary.association("cat", "cat") == 1
    assert (
        tiny_dictionary.association("cat", "sea")
        == tiny_dictionary.association("zebra", "zebra")
        == 0
    )


def test_activity_is_the_mean_over_all_pairs(wordnet):
    words = ["the", "doctor", "told", "the", "nurse", "and", "another", "doctor"]
    pairs = [wordnet.association(*pair) for pair in itertools.combinations(words, 2)]
    assert wordnet.activity(words) == pytest.approx(np.mean(pairs))
    assert wordnet.compute_activities([["doctor"], []]) == [0, 0]


def test_primitives_include_words_subjects_and_classes(wordnet):
    meaning = wordnet.primitives("doctor")
    assert {"medical", "practitioner", "<subject:medicine>", "<class:noun.person>"} <= meaning
    assert not {"a", "the", "of"} & meaning
    assert wordnet.primitives("a") == frozenset()
    assert wordnet.association("doctor", "nurse") > 0.05 > wordnet.association("doctor", "river")


@pytest.mark.parametrize(
    ("form", "lemma"),
    [
        ("dogs", "dog"),
        ("WENT", "go"),
        ("mice", "mouse"),
        ("running", "run"),
        ("keeper's", "keeper"),
        ("his", "his"),
        ("kiss", "kiss"),
        ("Harbors,", "harbor"),
        ("zygotes", "zygote"),
        ("qzx", None),
    ],
)
def test_lemma_maps_inflected_forms(wordnet, form, lemma):
    assert wordnet.lemma(form) == lemma


def test_load_dictionary_adds_glossary_terms_and_senses(wordnet, write_file):
    glossary = write_file(
        "terms.csv",
        'Term,Definition\nKubelet,"runs containers, on a node"\npod,group of containers\n',
    )
    extended = load_dictionary(glossaries=[glossary])
    assert extended.primitives("kubelets") == {"run", "container", "node"}
    assert extended.primitives("pod") >= wordnet.primitives("pod") | {"group", "container"}
    assert extended.primitives("doctor") == wordnet.primitives("doctor")


@pytest.mark.parametrize(
    "text",
    [TINY_GLOSSARY.replace("\t", delimiter) for delimiter in (",", ";", ": ", " = ", " | ", " - ")]
    + ['sep=,\nid,Definition,Term,Source\n1,"small, furry pet",cat,me\n2,jazz player,cat,you\n']
    + ['Pets,,\n,,\nNo.,Word,Meaning\n1,cat,"small, furry pet"\n2,cat,jazz player\n']
    + ['1;"cat";"small\nfurry pet"\n2;"cat";"jazz player"\n']
    + ["\ufeff# pets\r\n\r\n" + TINY_GLOSSARY.upper().replace("\n", "\t\r\n")],
)
def test_load_dictionary_accepts_glossary_variants(tiny_dictionary, write_file, text):
    assert load_dictionary(write_file("typed.txt", text)).primitives(
        "cat"
    ) == tiny_dictionary.primitives("cat")


def test_dictionary_command_compiles_other_languages(cli, write_file, tmp_path):
    entries = [
        {
            "term": "Straße",
            "definition": "Weg für Fahrzeuge",
            "forms": ["Straßen"],
            "subjects": ["Verkehr"],
        },
        {
            "term": "Fahrzeug",
            "definition": "Maschine für den Weg",
            "forms": ["Fahrzeuge"],
            "pos": "noun",
        },
        {"term": "नदी", "definition": "बहता पानी।"},
    ]
    source = write_file("de.jsonl", "".join(json.dumps(entry) + "\n" for entry in entries))
    assert cli("dictionary", source, "-o", tmp_path / "de.npz").status == 0
    dictionary = load_dictionary(tmp_path / "de.npz")
    assert dictionary.primitives("STRA\u1e9eEN") == {"weg", "für", "fahrzeug", "<subject:verkehr>"}
    assert dictionary.lemma("fu\u0308r") == "für"
    assert dictionary.primitives("नदी") == {"बहता", "पानी"}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("g.tsv", "cat\tpet\ndog\n", "line 2: expected a term"),
        ("g.csv", 'cat,"pet\ndog,pet\n', "line 1: a quoted cell"),
        ("g.tsv", "\n", "no entries"),
        ("g.jsonl", '{"term": "cat"}\n', "line 1: expected"),
        ("g.npz", "not a table", "damaged"),
    ],
)
def test_load_dictionary_rejects_malformed_file(write_file, name, text, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        load_dictionary(write_file(name, text))


def test_load_dictionary_does_not_unpickle(tmp_path, write_file):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    np.savez(tmp_path / "objects.npz", version=np.array([Touch()]))
    for path in (tmp_path / "objects.npz", write_file("pickle.npz", pickle.dumps(Touch()))):
        with pytest.raises(InputError, match="damaged"):
            load_dictionary(path)
    assert not (tmp_path / "ran").exists()


def test_dictionary_command_reproduces_bundled_table(require_dependency, cli, tmp_path):
    require_dependency(
        Path("/usr/share/wordnet/data.noun").exists(), "install Debian's wordnet-base"
    )
    cli(
        "dictionary",
        "/usr/share/wordnet",
        "--frequencies",
        "pocketsphinx",
        "-o",
        tmp_path / "wn.npz",
    )
    bundled, rebuilt = vars(Table.load(BUNDLED_TABLE)), vars(Table.load(tmp_path / "wn.npz"))
    assert all(np.allclose(bundled[name], rebuilt[name], rtol=1e-6, atol=0) for name in bundled)
    assert b"Copyright 2006 by Princeton University" in bundled["notice"].tobytes()
    assert BUNDLED_TABLE.stat().st_size < 10**7
