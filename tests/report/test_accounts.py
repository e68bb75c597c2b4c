import itertools
import json
import math
import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import semlat
from semlat.evaluation.wer import count_errors
from semlat.lattice import SEMANTIC, Result, Understanding, Word, from_hypotheses
from semlat.lattice.symbols import is_special_symbol
from semlat.lattice.transcripts import (
    compute_spoken_mask,
    find_best_transcripts,
    find_transcript_path,
)
from semlat.report.alignment import align_transcripts
from semlat.report.commands import find_prefix_mismatch
from semlat.report.explainer import Explainer
from semlat.report.pairing import pair_baseline_lattices
from semlat.semantics.attribution import CONTEXT, DocumentAttribution

REEF_SENTENCE = "many a ship had been wrecked on that reef before the tower was built"
WORDS = st.lists(st.sampled_from(["a", "A", "b", "c"]), max_size=6)


def build_nbest(id="u", **scores):
    hypotheses = [text.split("_") for text in scores]
    return from_hypotheses(id, hypotheses, {"score": list(scores.values())})


def explain_lattice(lattice, **settings):
    (account,) = Explainer(semlat.Rescorer(**{"semantic": False, **settings})).explain([lattice])
    return account


def get_contributions(account):
    return {x["column"]: x["share"] for x in account["decision"]["shares"] if x["share"]}


class WordCountScorer:
    """A path scorer."""

    column = "word_count"
    weight = 2.0

    def __init__(self, word):
        self.word = word

    def score_paths(self, hypotheses, history):
        return [words.count(self.word) for words in hypotheses]


class WordBonusScorer:
    def __init__(self, **nats):
        self.nats = nats

    def score_arcs(self, document):
        for lattice in document:
            nats = np.array([self.nats.get(word, 0.0) for word in lattice.vocabulary])
            yield lattice.with_scores({"bonus": nats[lattice.label]}, {"bonus": 1.0})


def test_accounts_round_trip_through_json(accounts):
    assert json.loads(json.dumps(accounts, allow_nan=False)) == accounts
    assert len(pickle.dumps(accounts)) < 8000 * len(accounts)


def test_decision_contributions_sum_to_margin(accounts, demo_lattices):
    scored = semlat.Rescorer().score(
        demo_lattices, {lattice.id: "talk" for lattice in demo_lattices}
    )
    for account, lattice in zip(accounts, scored, strict=True):
        decision = account["decision"]
        ranking = find_best_transcripts(lattice, 2)
        first, second = ranking
        is_changed = account["before"] != account["after"]
        assert account["after"] == list(first)
        assert decision["rival"] == (account["before"] if is_changed else list(second))
        competitor = Result(lattice, find_transcript_path(lattice, decision["rival"]))
        assert decision["margin"] == pytest.approx(
            Result.from_best_path(lattice).total - competitor.total
        )
        assert decision["margin"] == math.fsum(x["share"] for x in decision["shares"])
    assert {x["decision"]["contest"] for x in accounts} == {"before", "runner-up"}


def test_attribution_sums_to_score_columns(demo_lattices, wordnet):
    scorer = semlat.SemanticScorer(wordnet, context="the schooner's anchor in a gale " * 30)
    document = list(semlat.Rescorer(semantic=False).score(demo_lattices))
    document_attribution = DocumentAttribution(scorer, document)
    checked = []
    for index, lattice in enumerate(scorer.score_arcs(document)):
        attribution = document_attribution[index]
        for arc in np.flatnonzero(compute_spoken_mask(lattice))[::23]:
            word = lattice.vocabulary[lattice.label[arc]]
            if is_special_symbol(word):
                continue
            for column in ("topic", "association"):
                parts = getattr(attribution, f"attribute_{column}")(arc)
                assert parts.scores.sum() == pytest.approx(lattice.scores[column][arc], abs=1e-5)
            mentions = attribution.count_mentions(arc)
            assert mentions.get(CONTEXT, 0) == 30 or word not in ("anchor", "gale")
            frequency = wordnet.lemma_frequency[
                wordnet.lexicon.lemma[wordnet.lexicon.find_id(word)]
            ]
            if score := lattice.scores["cache"][arc]:
                checked.append((sum(mentions.values()) / max(frequency, 1e-6), math.exp(score)))
    # Within a document, the cache's ratio is linear in count divided by frequency.
    lift, ratio = np.array(checked).T
    assert len(checked) > 200
    assert np.polyval(np.polyfit(lift, ratio, 1), lift) == pytest.approx(ratio, rel=1e-6)


def test_changes_list_supporting_context_words(accounts, wordnet):
    (old_word,), (new_word,) = accounts[3]["changes"][0].values()
    reasons = {item["column"]: item for item in new_word["reasons"]}
    assert (old_word["word"], new_word["word"]) == ("brief", "reef")
    assert sorted(reasons["cache"]["places"]) == ["talk-02", "talk-03"]
    assert reasons["selection"]["preceding"] == ["on", "that"]
    words = [x for a in accounts for item in a["changes"] for x in item["before"] + item["after"]]
    primitives = 0
    for word, reason in ((x["word"], y) for x in words for y in x["reasons"] if "rest" in y):
        listed_total = sum(item["share"] for item in reason["witnesses"])
        assert listed_total + reason["rest"] == pytest.approx(reason["score"], abs=1e-4)
        for item in reason["witnesses"]:
            shared = wordnet.primitives(word) & wordnet.primitives(item["word"])
            assert set(item["primitives"]) <= shared
            primitives += len(item["primitives"])
    assert primitives > 20


def test_changes_attribute_activity_to_shared_primitives(wordnet):
    lattice = build_nbest(the_doctor_verse=0.0, the_doctor_nurse=-0.05)
    account = explain_lattice(lattice, sources=[semlat.ActivityScorer(wordnet)])
    (old_word,), (new_word,) = account["changes"][0].values()
    (supporting_word,) = new_word["reasons"][0]["witnesses"]
    assert (supporting_word["word"], bool(supporting_word["primitives"])) == ("doctor", True)
    margin = supporting_word["share"] - sum(item["score"] for item in old_word["reasons"])
    assert margin == pytest.approx(get_contributions(account)["activity"])


def test_decision_includes_path_scorer_unless_baseline_was_pruned():
    lattice = build_nbest(a=0.0, b=-1.0, c=-1.5)
    account = explain_lattice(lattice, sources=[WordCountScorer("c")])
    assert (account["after"], get_contributions(account)) == (
        ["c"],
        {"score": -1.5, "word_count": 2.0},
    )
    assert account["leader"] == "word_count"
    account = explain_lattice(lattice, sources=[WordBonusScorer(a=-3), WordCountScorer("c")], n=2)
    assert (account["before"], account["decision"]["contest"]) == (["a"], "dropped")
    assert get_contributions(account) == {"score": -1.5, "bonus": 3.0}


def test_explainer_applies_stored_semantic_column_only_to_baseline():
    lattice = from_hypotheses("u", [["zq"], ["qz"]], {"score": [0.0, -1.0], SEMANTIC: [0.0, 2.0]})
    account = explain_lattice(lattice.with_weights({SEMANTIC: 1.0}), semantic=True)
    assert (account["before"], account["after"]) == (["qz"], ["zq"])


def test_explainer_passes_errors_and_omits_decision_for_single_path():
    error = semlat.InputError("unreadable")
    first, second = Explainer(semlat.Rescorer(semantic=False)).explain([error, build_nbest(a=0.0)])
    assert (first, second["decision"]) == (error, None)


def test_explainer_gives_contributions_and_differences_under_hard_grammar(demo_lattices, grammar):
    account = explain_lattice(
        demo_lattices[3], grammar=grammar(REEF_SENTENCE, "tale.txt"), semantic=True
    )
    decision = account["decision"]
    command = account["command"]
    assert (decision["contest"], command["verdict"]) == ("forbidden", "accepted")
    assert decision["margin"] == pytest.approx(sum(get_contributions(account).values()))
    assert command["differences"]

    rules = grammar("S[w=$words] -> 'lights on' | 'lights off'")
    account = explain_lattice(build_nbest(lights_of=0.0, lights_off=-2.0), grammar=rules)
    assert get_contributions(account) == {"score": -2.0}
    assert account["command"]["differences"][0]["hypothesis"] == "of"
    assert account["command"]["meaning"] == {"w": "lights off"}
    account = explain_lattice(build_nbest(lights_on=0.0, lights_off=-2.0), grammar=rules)
    assert (account["decision"]["contest"], get_contributions(account)) == (
        "recogniser",
        {"score": 2.0},
    )


def test_decision_includes_soft_grammar_bonus_and_path_scorer(grammar):
    soft = semlat.Recogniser(grammar("ann lee", "names.txt"), soft=True, bonus=2.0)
    lattice = build_nbest(call_anne_lee=0.0, call_ann_lee=-1.0, call_and_leave=-0.5)
    account = explain_lattice(lattice, grammar=soft, sources=[WordCountScorer("anne")])
    assert get_contributions(account) == pytest.approx(
        {"score": -1, "word_count": -2, "grammar": 4}, abs=0.01
    )
    assert account["command"]["verdict"] == "favoured"
    account = explain_lattice(build_nbest(ann_lee=0.0, an_lee=-1.0, ann_lee_too=-3.0), grammar=soft)
    assert account["decision"]["rival"] == ["ann", "lee", "too"]


def test_prefix_mismatch_uses_utterance_target(grammar):
    rules = grammar("S[to=?s] -> 'lights' X[v=?s]\nX[v=$words] -> 'on' | 'off'")
    account = explain_lattice(build_nbest(lights_on=0.0), grammar=rules, targets={"u": "S[to=off]"})
    mismatch = account["command"]["misfit"]
    assert (mismatch["fitting"], mismatch["expected"]) == (1, ["off"])


def test_rejection_reports_closest_sentence_and_confidence(grammar):
    rules = grammar("S -> 'lights on' | 'lights off'")
    command = explain_lattice(build_nbest(lights_of=0.0, lights_off=-6.0), grammar=rules)["command"]
    assert (command["closest"], command["threshold"]) == ("lights off", 0.5)
    assert command["confidence"] == pytest.approx(command["differences"][0]["confidence"], abs=1e-4)


def test_find_prefix_mismatch_returns_longest_valid_prefix(parser):
    agreement_parser = parser("""S -> N[n=?n] V[n=?n] | N[n=?n] V[n=?n] N
        N[n=one] -> 'dog'\nN[n=many] -> 'dogs'\nV[n=one] -> 'sees'\nV[n=many] -> 'see'""")
    heads = [("dog", "sees"), ("dogs", "see")]
    sentences = [head + tail for head in heads for tail in ((), ("dog",), ("dogs",))]
    for words in itertools.product(["dog", "dogs", "sees", "see", "cat"], repeat=3):
        mismatch = find_prefix_mismatch(words, agreement_parser)
        prefix_length = max(n for n in range(4) for item in sentences if item[:n] == words[:n])
        suffixes = [
            item[prefix_length:]
            for item in sentences
            if item[:prefix_length] == words[:prefix_length]
        ]
        assert mismatch["fitting"] == prefix_length
        assert mismatch["expected"] == sorted({rest[0] for rest in suffixes if rest})
        assert mismatch["may_end"] == (() in suffixes)
        assert mismatch["unknown"] == ["cat"] * ("cat" in words)
    assert (
        find_prefix_mismatch(["Dog,", "[noise]", "sees", "see"], agreement_parser)["fitting"] == 3
    )
    free_text_parser = parser("S -> 'note' T\n%text T", "free.fcfg")
    assert find_prefix_mismatch(["note", "buy", "milk"], free_text_parser)["fitting"] == 3


@given(WORDS.filter(bool), WORDS, WORDS)
def test_align_transcripts_preserves_words_and_marks_errors(reference, before, after):
    table = align_transcripts([reference, before, after], str.lower)
    assert len({len(row) for row in table}) == 1
    for words, row in zip((reference, before, after), table, strict=True):
        assert [word for word, _ in row if word] == words
        assert (
            sum(wrong for _, wrong in row) == count_errors({"u": reference}, {"u": words}).errors[0]
        )


def test_pair_baseline_lattices_assigns_words_to_nearest_segment():
    def build_segment(id, **starts):
        words = [Word(word, start, start + 0.5, 1.0) for word, start in starts.items()]
        return replace(
            Result.from_words(id, words, 0.0, Understanding(False)).lattice, recording="r"
        )

    before = [build_segment("r-1", a=1, b=2, c=6), build_segment("r-20", d=20)]
    after = [
        build_segment("r-1", x=1),
        build_segment("r-5", y=5.5),
        build_segment("r-19", z=19),
        build_segment("r-40", w=40),
    ]
    baselines = pair_baseline_lattices(before, after)
    assert [Result.from_best_path(item).text for item in baselines] == ["a b", "c", "d", ""]
    assert baselines[2] is before[1]
