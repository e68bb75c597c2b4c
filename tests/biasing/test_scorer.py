import logging
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import semlat
from semlat.biasing.hotwords import Hotwords, Term
from semlat.biasing.scorer import HotwordScorer
from semlat.lattice import Result, from_hypotheses
from semlat.lattice.core import Emissions

SPELLER = semlat.Speller(["<blk>", "|", *"abcdefghijklmnopqrstuvwxyz'"])
FRAME_SHIFT = 0.02
FRAGMENTS = [
    "Quorv",
    "quorf",
    "ex",
    "s",
    "'s",
    "12",
    "-",
    ".",
    "&",
    "+",
    " ",
    "é",
    "ß",
    "東",
    "½",
    "<",
]
WORDS = st.lists(st.sampled_from(FRAGMENTS), max_size=4).map("".join) | st.text(max_size=4)


def build_lattice(text, id="u"):
    return from_hypotheses(id, [text], {"score": [0.0]})


def correct_text(terms, text, **options):
    (lattice,) = HotwordScorer(Hotwords(terms), **options).score_arcs([build_lattice(text)])
    return Result.from_best_path(lattice).text


def build_utterance(text, competitor=None, margin=0.0, id="u"):
    """Return the lattice and emissions of `text`, with an equally long `competitor` below it."""
    logits = np.full((2 * len(text), len(SPELLER.tokens)), -25.0)
    logits[1::2, 0] = 0
    for characters, score in ((competitor or text, -margin), (text, 0)):
        tokens = [SPELLER.tokens.index(character) for character in characters.replace(" ", "|")]
        logits[np.arange(0, len(logits), 2), tokens] = score
    ends = np.cumsum([len(word) + 1 for word in text.split()]) - 1
    starts = ends - [len(word) for word in text.split()]
    times = 2 * FRAME_SHIFT * np.column_stack((starts, ends))
    lattice = from_hypotheses(id, [text], {"score": [0.0]}, [times.tolist()])
    return lattice, Emissions(logits, FRAME_SHIFT)


def correct_frames(terms, *arguments):
    lattice, emissions = build_utterance(*arguments)
    scorer = HotwordScorer(Hotwords(terms), speller=SPELLER)
    (correction,) = scorer.correct_document([lattice], {"u": emissions})
    return Result.from_best_path(correction.lattice).text


@pytest.mark.parametrize(
    ("term", "text", "expected"),
    [
        ("Quorvex", 'Ask "Quorvix", please.', 'Ask "Quorvex", please.'),
        ("Kwikstream", "It runs on quick stream, mostly.", "It runs on Kwikstream, mostly."),
        ("Quorvex", "That is Quorvix's idea.", "That is Quorvex's idea."),
        ("Quorvex", "quorvex's two quorvexes", "Quorvex's two Quorvexes"),
        ("Quorvex", "A Quorvix-based tool.", "A Quorvex-based tool."),
        ("Mary-Lou", "ask mary lou", "ask Mary-Lou"),
        ("K9", "the k nine unit", "the K9 unit"),
        ("GPT-4", "we use GPT 4 and GPT 3", "we use GPT-4 and GPT 3"),
        ("H&M", "at h and m today", "at H&M today"),
        ("Inés Núñez", "Thanks, Nunez.", "Thanks, Núñez."),
        ("Quorvex Inc.", "We met quorvex inc.", "We met Quorvex Inc."),
        ("dabigatran", "Dabigatrin is a drug.", "Dabigatran is a drug."),
        ("dabigatran", "TAKE DABIGATRIN NOW", "TAKE DABIGATRAN NOW"),
        (Term("SQL", ("sequel",)), "a sequel query", "a SQL query"),
    ],
)
def test_scorer_writes_term_and_keeps_other_text(term, text, expected):
    assert correct_text([term], text) == expected


@pytest.mark.parametrize(
    ("term", "text"),
    [
        ("Will", "I think it will rain."),
        ("eye'", "her eyes are green"),
        ("Apple", "She ate an apple."),
        ("Kwikstream", "The water will stream from here."),
        ("Best Buy", "That is the best. Buy it."),
        ("Quorvex", "see https://quorvix.example <unk> ..."),
        ("Quorvex", ""),
        (Term("Theyr", boost=1e12), "they said that their car was there"),
        ("Müller", "Die Mauer wurde gestern gebaut und sieht wirklich sehr schön aus"),
    ],
)
def test_scorer_leaves_correct_text(term, text):
    assert correct_text([term], text) == text


def test_scorer_keeps_transcript_case_with_upper_case_list():
    terms = ["REINSURANCE", "ILSE QUORVEX", "DATAFUSION", "LITIGATION", "H&M"]
    text = "On reinsurance, Ilse Quorvix met DataFusion and H and M."
    assert correct_text(terms, text) == "On reinsurance, Ilse Quorvex met DataFusion and H&M."


def test_scorer_without_terms_changes_nothing():
    document = [build_lattice("Quorvex met Quorvex.", "a"), build_lattice("Quorvix left.", "b")]
    corrections = HotwordScorer().correct_document(document)
    assert [Result.from_best_path(x.lattice).text for x in corrections] == [
        "Quorvex met Quorvex.",
        "Quorvix left.",
    ]


def test_scorer_confidence_falls_with_list_size():
    confidences = []
    for count in (0, 5000):
        hotwords = Hotwords(["Quorvex", *(f"zzz{'abcdefghij'[n % 10]} {n}" for n in range(count))])
        (correction,) = HotwordScorer(hotwords).correct_document([build_lattice("ask Quorvix now")])
        confidences.append(correction.replacements[0].log_odds)
    assert confidences[0] > confidences[1] + 1


def test_scorer_uses_terms_from_context():
    context = "Agenda\nBudget: Ilse Quorvex"
    assert correct_text([], "Over to Ilsa Quorvix.", context=context) == "Over to Ilse Quorvex."


def test_scorer_does_not_copy_spacing_from_context():
    text = "growth year over year was strong"
    assert correct_text([], text, context="yearoveryear") == text


def test_scorer_selects_list_by_utterance():
    document = [build_lattice("ask quorvix", id) for id in "abc"]
    scorer = HotwordScorer({"a": Hotwords(["Quorvex"]), "b": Hotwords(["Quorvax"])})
    texts = [Result.from_best_path(lattice).text for lattice in scorer.score_arcs(document)]
    assert texts == ["ask Quorvex", "ask Quorvax", "ask quorvix"]


def test_scorer_records_replacement_and_keeps_times():
    times = [[(0.0, 0.5), (1.0, 1.5), (1.5, 2.0), (2.5, 3.0)]]
    lattice = from_hypotheses("u", ["on quick stream, today"], {"score": [-3.0]}, times)
    scorer = HotwordScorer(Hotwords(["Kwikstream"]))
    ((lattice, (replacement,)),) = scorer.correct_document([lattice])
    result = Result.from_best_path(lattice)
    record = replacement.to_json()
    assert [(x.word, x.start, x.end) for x in result.words] == [
        ("on", 0.0, 0.5),
        ("Kwikstream,", 1.0, 2.0),
        ("today", 2.5, 3.0),
    ]
    assert (result.scores["score"], result.scores["hotword"]) == (-3.0, replacement.score)
    assert (record["old"], record["new"], record["word_index"]) == (
        "quick stream,",
        "Kwikstream,",
        1,
    )
    assert (record["start"], record["end"]) == (1.0, 2.0)


def test_scorer_at_weight_zero_changes_nothing():
    lattice = build_lattice("ask quorvix now").with_weights({"hotword": 0.0})
    ((lattice, replacements),) = HotwordScorer(Hotwords(["Quorvex"])).correct_document([lattice])
    assert (Result.from_best_path(lattice).text, replacements) == ("ask quorvix now", ())


def test_scorer_keeps_original_paths_of_real_lattices(demo_lattices):
    replacement_count = 0
    for lattice in semlat.Rescorer(semantic=False).score(demo_lattices[:4]):
        before = Result.from_best_path(lattice)
        term = Term("Two Words Longer", (max(before.spoken_words, key=len),))
        ((scored, replacements),) = HotwordScorer(Hotwords([term])).correct_document([lattice])
        after = Result.from_best_path(scored)
        gain = sum(replacement.score for replacement in replacements)
        replacement_count += after.text.count("Two Words Longer")
        assert (scored.source < scored.target).all()
        assert (np.diff(scored.source) >= 0).all()
        assert after.total == pytest.approx(before.total + gain)
        assert Result.from_best_path(scored.with_weights({"hotword": 0.0})).text == before.text
    assert replacement_count >= 3


def test_scorer_is_more_confident_of_a_term_among_the_alternatives():
    log_odds = []
    for second in ("ask quorvex now", "task quorvix now"):
        lattice = from_hypotheses("u", ["ask quorvix now", second], {"score": [-1.0, -2.0]})
        ((_, (replacement,)),) = HotwordScorer(Hotwords(["Quorvex"])).correct_document([lattice])
        log_odds.append(replacement.log_odds)
    assert log_odds[0] > log_odds[1] + 1


def test_scorer_follows_emissions():
    assert (
        correct_frames(["Marck"], "ask the march team", "ask the marck team", 1)
        == "ask the Marck team"
    )
    assert correct_frames(["Marck"], "ask the march team") == "ask the march team"


def test_scorer_with_huge_boost_leaves_clear_emissions():
    terms = [Term(text, boost=1e12) for text in ("Thee", "Kat", "Satt", "Onn", "Matte")]
    assert correct_frames(terms, "the cat sat on the mat") == "the cat sat on the mat"


def test_scorer_keeps_possessive_that_emissions_support():
    assert correct_frames(["Quorvex"], "quorvex's team") == "Quorvex's team"


@pytest.mark.parametrize(("is_enabled", "expected"), [(True, "quorvex"), (False, "quorvix")])
def test_scorer_uses_document_terms_from_later_utterances(is_enabled, expected):
    utterances = [build_utterance("ask quorvix now", "ask quorvex now", 0.5, id="0")]
    utterances += [build_utterance("we met quorvex", id=str(index)) for index in range(1, 4)]
    scorer = HotwordScorer(speller=SPELLER, use_document_terms=is_enabled)
    corrections = scorer.correct_document(
        [lattice for lattice, _ in utterances], {x.id: emissions for x, emissions in utterances}
    )
    texts = [Result.from_best_path(correction.lattice).text for correction in corrections]
    assert texts == [f"ask {expected} now", *["we met quorvex"] * 3]


def test_scorer_requires_speller_for_emissions():
    lattice, emissions = build_utterance("ask quorvix")
    with pytest.raises(ValueError, match="speller"):
        HotwordScorer(Hotwords(["Quorvex"])).correct_document([lattice], {"u": emissions})


def test_scorer_reports_terms_that_tokens_cannot_spell(caplog):
    scorer = HotwordScorer(Hotwords(["Núñez", "Москва", "?!"]), speller=SPELLER)
    with caplog.at_level(logging.WARNING):
        scorer.finish()
    assert "never match: 2 ('?!', 'Москва')" in caplog.text


def test_scorer_corrects_after_pickling_across_threads():
    scorer = pickle.loads(pickle.dumps(HotwordScorer(Hotwords(["Quorvex"]))))
    with ThreadPoolExecutor(4) as pool:
        documents = list(pool.map(scorer.score_arcs, [[build_lattice("ask quorvix")]] * 20))
    assert {Result.from_best_path(lattice).text for (lattice,) in documents} == {"ask Quorvex"}


def test_rescorer_accepts_scorer_as_source():
    rescorer = semlat.Rescorer(semantic=False, sources=[HotwordScorer(Hotwords(["Quorvex"]))])
    assert rescorer(build_lattice("ask quorvix")).text == "ask Quorvex"


@settings(max_examples=150)
@given(st.lists(WORDS, max_size=3), st.lists(WORDS, max_size=6))
def test_scorer_changes_only_the_recorded_words(terms, words):
    lattice = build_lattice(" ".join(words))
    expected = Result.from_best_path(lattice).spoken_words
    scorer = HotwordScorer(Hotwords(terms), context=" ".join(words))
    ((scored, replacements),) = scorer.correct_document([lattice])
    for replacement in reversed(replacements):
        begin, end = replacement.word_range.start, replacement.word_range.stop
        assert tuple(expected[begin:end]) == replacement.old_words
        expected[begin:end] = replacement.new_words
    assert Result.from_best_path(scored).spoken_words == expected
