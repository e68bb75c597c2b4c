import pytest

from phonemes import build_toy_lexicon
from semlat import InputError, load_pronunciations
from semlat.phonetics.channel import compute_phone_error_rate
from semlat.phonetics.pronunciations import Pronunciations


def test_load_pronunciations_reads_cmudict_and_kaldi(write_file):
    cmu = ";;; a comment\r\nREAD  R IY1 D\r\nREAD(2)  R EH1 D # past\r\n\r\nIT\u2019S  IH1 T S\r\n"
    kaldi = "read 1.0 R IY D\nread 0.5 R EH D\nit's 1 IH T S\n"
    for text in (cmu, kaldi):
        lexicon = load_pronunciations(write_file("lexicon.txt", text))
        assert lexicon("Read") == [("R", "IY", "D"), ("R", "EH", "D")]
        assert lexicon("it's") == [("IH", "T", "S")]


@pytest.mark.parametrize(("text", "message"), [("a AH\nb\n", "line 2"), ("\n", "no lines")])
def test_load_pronunciations_rejects_malformed_lexicon(write_file, text, message):
    with pytest.raises(InputError, match=message):
        load_pronunciations(write_file("lexicon.txt", text))


def test_pronunciations_predicts_oov_words():
    lexicon = build_toy_lexicon()
    assert lexicon("tack") == lexicon("täck") == [("t", "a", "k")]
    assert lexicon("socks") == [("s", "o", "k", "s")]
    assert lexicon("dog") == lexicon("東京") == lexicon("a" * 100) == lexicon("<unk>") == []


def test_letter_to_sound_maps_letter_to_two_phones():
    words = {"ax": "a k s", "ox": "o k s", "to": "t o", "at": "a t", "tot": "t o t"}
    assert Pronunciations({w: [p.split()] for w, p in words.items()})("tax") == [
        ("t", "a", "k", "s")
    ]


def test_letter_to_sound_generalizes_to_held_out_words():
    english = load_pronunciations().listed
    assert len(english) > 70_000
    words = [word for word in english if word.isalpha()]
    rule = Pronunciations({word: english[word] for word in words[::40] + list("nhs")})
    assert (
        compute_phone_error_rate((english[word][0], rule(word)[0]) for word in words[20::800])
        < 0.25
    )
    assert rule("nhs") == [("EH", "N", "EY", "CH", "EH", "S")]
