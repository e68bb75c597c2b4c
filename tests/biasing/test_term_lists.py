import math
import pickle

import pytest

from semlat.biasing.hotwords import MAX_LOG_BOOST, Hotwords, Term
from semlat.biasing.term_extraction import extract_terms
from semlat.biasing.term_lists import load_hotwords, read_glossary_terms, read_terms
from semlat.errors import InputError


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", "\ufeffQuorvex\r\n\r\n# note\r\nDela Cruz \r\n", [("Quorvex",), ("Dela Cruz",)]),
        ("a.txt", "Tolan, Reed & Co.\nC#\n", [("Tolan, Reed & Co.",), ("C#",)]),
        (
            "a.txt",
            "Quorvex :2.5\nTelmo:3\nAlba\n",
            [("Quorvex", (), 2.5), ("Telmo", (), 3), ("Alba",)],
        ),
        ("a.txt", "Quorvex: 2\n", [("Quorvex", (), 2)]),
        ("a.txt", "Quorvex 20\nDela Cruz 5\n", [("Quorvex", (), 2), ("Dela Cruz", (), 0.5)]),
        ("a.txt", "Windows 11\nQuorvex\n", [("Windows 11",), ("Quorvex",)]),
        ("a.txt", "Airbus 320\n", [("Airbus 320",)]),
        (
            "a.txt",
            "std::map\nJohn 3:16\nAlien: Earth\n",
            [("std::map",), ("John 3:16",), ("Alien: Earth",)],
        ),
        ("a.txt", "SQL\tsequel\t3\n", [("SQL", ("sequel",), 3)]),
        (
            "a.csv",
            "Weight;Term;Sounds like\n1,5;SQL;sequel|es cue el\n",
            [("SQL", ("sequel", "es cue el"), 1.5)],
        ),
        ("a.tsv", "Phrase\tDisplayAs\nsee-sharp\tC#\n", [("C#", ("see-sharp",))]),
    ],
)
def test_read_terms_parses_each_layout(write_file, name, content, expected):
    assert read_terms(write_file(name, content)) == [Term(*fields) for fields in expected]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "\n# nothing\n", "a.txt, line 1: the hotword list has no terms"),
        ("a.txt", "Alba\nQuorvex :high\n", "a.txt, line 2: the boost must be a finite number"),
        ("a.txt", "Quorvex :nan\n", "a.txt, line 1: the boost must be a finite number"),
        ("a.csv", "term,boost\nAlba,2\nTelmo,lots\n", "a.csv, line 3: the boost must be"),
        ("a.csv", "term,boost\n,2\nAlba,1\n", "a.csv, line 2: the row has no term"),
    ],
)
def test_read_terms_names_file_and_line_on_bad_input(write_file, name, content, message):
    with pytest.raises(InputError, match=message):
        read_terms(write_file(name, content))


def test_read_glossary_terms_returns_headwords(write_file):
    path = write_file("g.txt", "Quorvex: a scheduler\nheat sink: a cooler\n")
    assert read_glossary_terms(path) == [Term("Quorvex"), Term("heat sink")]


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("Mary-Lou", "mary lou"),
        ("Søren Núñez", "soren nunez"),
        ("Søren Núñez", "nunez"),
        ("K9", "k nine"),
        ("RTX-4090", "r t x forty ninety"),
        ("Airbus 320", "airbus three twenty"),
        ("H&M", "h and m"),
        ("C++", "c plus plus"),
        ("v2.5", "v two point five"),
        ("DataFusion", "data fusion"),
    ],
)
def test_hotwords_derive_spoken_form(term, expected):
    assert expected in Hotwords([term]).spoken_texts


def test_hotwords_omit_common_words_of_a_name():
    assert Hotwords(["David Quorvex"]).spoken_texts == ("david quorvex", "quorvex")


def test_hotwords_list_unmatchable_terms():
    long_term = " ".join(["word"] * 20)
    assert Hotwords(["Alba", "?!", long_term]).unmatchable_terms == ("?!", long_term)


def test_hotwords_bound_boosts():
    terms = [Term("Alba", boost=1e30), Term("Telmo", boost=-4), Term("Quorvex", boost=2)]
    assert Hotwords(terms).log_boosts.tolist() == [MAX_LOG_BOOST, -MAX_LOG_BOOST, math.log(2)]


def test_hotwords_refuse_a_single_string():
    with pytest.raises(TypeError, match="list of terms"):
        Hotwords("Alba")


def test_hotwords_with_terms_leaves_original_unchanged(write_file):
    original = pickle.loads(pickle.dumps(load_hotwords(write_file("a.txt", "Alba\n"))))
    assert original.with_terms(["Telmo"]).written_texts == ("Alba", "Telmo")
    assert original.written_texts == ("Alba",)


def test_extract_terms_finds_names_and_rare_words():
    text = "Quarterly Review\nSpeaker: Ilse Quorvex's team on prioryear dabigatran, https://zorp.example"
    assert set(extract_terms(text)) == {"Ilse Quorvex", "Ilse", "Quorvex", "dabigatran"}
