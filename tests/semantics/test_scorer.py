from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from egs.common.controls import shuffle_entries

from semlat import (
    ActivityScorer,
    RelatednessScorer,
    Rescorer,
    Result,
    SemanticScorer,
    count_errors,
    load_dictionary,
)
from semlat.lattice import from_hypotheses, n_best
from semlat.semantics import utterance_batch
from semlat.semantics.document import DocumentHistory


def build_nbest(*texts, id="utt"):
    """Equally likely hypotheses, of which the first wins a tie."""
    return from_hypotheses(
        id, [text.split() for text in texts], {"score": -1e-3 * np.arange(len(texts))}
    )


def score_hypotheses(name, document, dictionary, **options):
    """The column's sum for document hypothesis of the document's first utterance."""
    lattice = next(SemanticScorer(dictionary, columns=[name], **options).score_arcs(document))
    results = [Result(lattice, path) for path in n_best(lattice, 99)]
    return {result.text: result.scores[name] for result in results}


def compute_wer(rescorer, lattices, references, is_grouped=True):
    results = rescorer.rescore(lattices, dict.fromkeys(references, "talk") if is_grouped else None)
    return count_errors(references, {result.id: result.text.split() for result in results}).wer


def test_cache_counts_lemmas_by_posterior(wordnet):
    document = [
        build_nbest("reef", "brief"),
        build_nbest("reefs", "leaves"),
        build_nbest("the reef"),
    ]
    frequency = wordnet.lemma_frequency[wordnet.lexicon.find_id("reef")]
    scores = score_hypotheses("cache", document, wordnet)
    assert scores["reef"] == pytest.approx(
        np.log((1.5 / frequency + 15_000) / (4 + 15_000)), rel=1e-3
    )
    assert scores["brief"] == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize("name", ["cache", "topic", "association"])
def test_columns_exclude_word_itself_and_competitors(wordnet, name):
    scores = score_hypotheses(name, [build_nbest("sailor", "sailors", "ship", "sailor")], wordnet)
    assert list(scores.values()) == pytest.approx([0, 0, 0], abs=1e-3)


@pytest.mark.parametrize(
    ("name", "better", "worse", "neighbour"),
    [
        ("cache", "reef and then a reef", "reef and then a brief", ""),
        ("association", "the ship lost a sail", "the ship lost a sale", ""),
        ("selection", "he has taken the road", "he has taking road the", ""),
        ("topic", "sail", "sale", "the ship left harbor with her crew"),
        ("topic", "sale", "sail", "customers paid the shop a lower price"),
    ],
)
def test_columns_prefer_plausible_hypothesis(wordnet, name, better, worse, neighbour):
    scores = score_hypotheses(name, [build_nbest(worse, better), build_nbest(neighbour)], wordnet)
    assert scores[better] > scores[worse] + 0.05


@pytest.mark.parametrize(
    "loop", ["the schooner sailed the schooner sailed", "the schooner schooner schooner sailed"]
)
def test_rescorer_does_not_reward_repetition(loop):
    lattice = from_hypotheses(
        "1", [["the", "schooner", "sailed"], loop.split()], {"score": [0, -4]}
    )
    assert Rescorer()(lattice).text == "the schooner sailed"


def test_register_is_zero_for_short_utterances(wordnet):
    assert set(score_hypotheses("register", [build_nbest("eight", "eat")], wordnet).values()) == {0}


def test_cache_does_not_reward_stutter():
    lattices = [
        from_hypotheses("1", [["schooner"], ["schooner"] * 2], {"score": [0, -1]}),
        build_nbest("schooner", id="2"),
    ]
    assert next(Rescorer().rescore(lattices, {"1": "x", "2": "x"})).text == "schooner"


def test_rescorer_shares_context_only_within_document():
    lattices = [build_nbest("a brief", "a reef", id="1"), build_nbest("the reef", id="2")]
    for documents, expected in [
        (None, "a brief"),
        ({"1": "x", "2": "y"}, "a brief"),
        ({"1": "x", "2": "x"}, "a reef"),
    ]:
        assert next(Rescorer().rescore(lattices, documents)).text == expected


@pytest.mark.parametrize(
    ("context", "expected"),
    [
        ("Agenda: 1. Coral REEFS.", "a reef"),
        ("Divers, coral, lagoon, ocean", "a reef"),
        ("", "a brief"),
    ],
)
def test_context_favours_matching_and_related_words(wordnet, context, expected):
    assert (
        Rescorer(semantic=SemanticScorer(wordnet, context))(build_nbest("a brief", "a reef")).text
        == expected
    )


def test_semantic_scorer_uses_glossary_in_other_language(write_file):
    dictionary = load_dictionary(
        write_file("fr.tsv", "mer\teau salée où vont les bateaux\nmère\tfemme qui a un enfant\n")
    )
    rescorer = Rescorer(semantic=SemanticScorer(dictionary))
    assert rescorer(build_nbest("bateaux en mère", "bateaux en mer")).text == "bateaux en mer"
    assert rescorer(build_nbest("enfant et mer", "enfant et mère")).text == "enfant et mère"


def test_activity_scorer_selects_highest_activity(wordnet):
    texts = ["doctor river", "doctor nurse", "doctor purse"]
    result = Rescorer(semantic=False, sources=[ActivityScorer(wordnet)])(build_nbest(*texts))
    assert result.text == "doctor nurse"
    assert result.scores["activity"] == pytest.approx(wordnet.association("doctor", "nurse"))


def test_semantic_scorer_warns_on_low_coverage(caplog):
    lattices = [build_nbest("жил был", "жил бил", id="1"), build_nbest("бил", id="2")]
    result, _ = Rescorer().rescore(lattices, {"1": "x", "2": "x"})
    assert result.text == "жил был"
    assert "WordNet knows only 0% of the words" in caplog.text


def test_semantic_scores_ignore_case(demo_lattices):
    upper = [
        replace(lattice, vocabulary=tuple(map(str.upper, lattice.vocabulary)))
        for lattice in demo_lattices
    ]
    documents = {lattice.id: "talk" for lattice in demo_lattices}
    for lower_result, upper_result in zip(
        Rescorer().rescore(demo_lattices, documents),
        Rescorer().rescore(upper, documents),
        strict=True,
    ):
        assert upper_result.text == lower_result.text.upper()
        assert upper_result.scores == lower_result.scores


def test_semantic_scores_are_independent_of_batching(wordnet, demo_lattices, monkeypatch):
    lattices = [
        *Rescorer(semantic=False).score(demo_lattices),
        build_nbest("", id="x"),
        build_nbest("ой", id="y"),
    ]
    documents = [lattices[:-2:2], lattices[1:-2:2], lattices[-2:-1], lattices[-1:]]
    histories = {
        lattice.id: history
        for document in documents[:2]
        for history in [DocumentHistory()]
        for lattice in document
    }
    scorer = SemanticScorer(wordnet, "a reef")
    batch_scores = {
        lattice.id: lattice.scores
        for lattice in scorer.with_histories(histories).score_arcs(lattices)
    }
    monkeypatch.setattr(utterance_batch, "_MAX_UTTERANCES_PER_BATCH", 1)
    for separate in (lattice for document in documents for lattice in scorer.score_arcs(document)):
        for name, scores in separate.scores.items():
            np.testing.assert_allclose(batch_scores[separate.id][name], scores, atol=1e-9)


def test_semantic_scorer_beats_trigram_and_shuffled_control(
    wordnet, demo_lattices, demo_references
):
    actual_wer, control_wer = (
        compute_wer(Rescorer(semantic=SemanticScorer(dictionary)), demo_lattices, demo_references)
        for dictionary in (wordnet, shuffle_entries(wordnet))
    )
    assert actual_wer < min(
        control_wer, compute_wer(Rescorer(semantic=False), demo_lattices, demo_references)
    )


@pytest.mark.parametrize("convert", [str, Path])
@pytest.mark.parametrize("scorer_class", [SemanticScorer, ActivityScorer, RelatednessScorer])
def test_scorers_load_dictionary_from_path(write_file, scorer_class, convert):
    path = write_file("pets.tsv", "cat\tfurry pet\ndog\tloyal pet\n")
    assert scorer_class(convert(path)).dictionary.primitives("cat") == {"furry", "pet"}


@pytest.mark.parametrize(
    ("parameter", "value"),
    [("dictionary", {"cat": "pet"}), ("context", ["reef"]), ("columns", 3), ("encoding", None)],
)
def test_semantic_scorer_rejects_wrong_type(parameter, value):
    with pytest.raises(TypeError, match=f"{parameter} must be .*, got {type(value).__name__}"):
        SemanticScorer(**{parameter: value})
