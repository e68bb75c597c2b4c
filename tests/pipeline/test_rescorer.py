import gc
import weakref

import numpy as np
import pytest
from hypothesis import given

from reference_implementations import build_random_lattice, seeds
from semlat import InputError, Rescorer, Weights
from semlat.lattice import from_hypotheses
from semlat.parallel.documents import map_documents


class Spy:
    """An arc scorer, as a user would write one."""

    def __init__(self):
        self.documents = []

    def score_arcs(self, document):
        self.documents.append([lattice.id for lattice in document])
        for lattice in document:
            yield lattice.with_scores({"spy": np.ones(lattice.num_arcs)}, {"spy": 0.0})


class Longest:
    """A path scorer, as a user would write one."""

    column, weight = "length", 1.0

    def __init__(self):
        self.histories = []

    def score_paths(self, hypotheses, history):
        self.histories.append(history)
        if ["bad"] in hypotheses:
            raise InputError("cannot score this")
        return [len(words) for words in hypotheses]


@given(seeds)
def test_rescorer_groups_documents_and_keeps_input_order(seed):
    random, spy = np.random.default_rng(seed), Spy()
    documents = {f"u{index}": f"d{random.integers(3)}" for index in range(9)}
    arriving = random.permutation([*documents, "stray"])[:8].tolist()
    results = Rescorer(semantic=False, sources=[spy]).rescore(
        [build_random_lattice(1, id=id) for id in arriving], documents
    )
    assert [result.id for result in results] == arriving
    groups = [
        [id for id in documents if documents[id] == name and id in arriving]
        for name in set(documents.values())
    ]
    assert sorted(spy.documents) == sorted(
        [*filter(None, groups), *[["stray"]] * ("stray" in arriving)]
    )


@pytest.mark.parametrize("layout", ["in runs", "interleaved", "first never completes"])
def test_rescorer_holds_one_document_in_memory(layout):
    documents = {
        f"u{index}": str(index % 20 if layout == "interleaved" else index // 5)
        for index in range(100)
    }
    alive, most = weakref.WeakSet(), 0

    def stream():
        nonlocal most
        for id in list(documents)[layout == "first never completes" :]:
            alive.add(lattice := build_random_lattice(1, id=id))
            most = max(most, len(alive))
            yield lattice

    gc.collect()
    assert sum(1 for _ in map_documents(iter, stream(), documents)) >= 99
    assert most <= 7


def test_path_scorer_gets_n_best_and_history():
    texts = {"1": ["a", "a b", "a b c"], "2": ["bad"], "3": ["d"]}
    lattices = [
        from_hypotheses(id, [t.split() for t in each], {"score": -0.1 * np.arange(len(each))})
        for id, each in texts.items()
    ]
    scorer, errors = Longest(), []
    results = Rescorer(semantic=False, sources=[scorer], n=2).rescore(
        lattices, dict.fromkeys(texts, "d"), errors.append
    )
    assert [result.text for result in results] == ["a b", "d"]
    assert scorer.histories == ["", "a", "a\nbad"]
    assert [error.utterance for error in errors] == ["2"]


def test_rescorer_warns_of_unused_weight(caplog):
    Rescorer(semantic=False, weights=Weights.of(lm_weight=9, cahce=1))(build_random_lattice(0))
    assert "no lattice had a score called cahce," in caplog.text


def test_weights_round_trip_and_update(tmp_path):
    Weights({"lm": 1, "words": -1}, {"neural": 0.5, "words": -2}).save(tmp_path / "w.json")
    merged = Weights.load(tmp_path / "w.json").updated(Weights.of(word_penalty=3))
    assert merged == Weights({"lm": 1, "words": -3}, {"neural": 0.5, "words": -3})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"lattice": {"lm": 1,}}', "line 1, column 2.: not JSON"),
        ('{"version": 2, "lattice": {}}', "format 2"),
        ('{"lattice": {"lm": "1"}}', "not a number"),
        ('{"lattice": {"lm": NaN}}', "nan"),
        ('{"lattice": {}, "cache": 1}', "belongs inside"),
        ("[]", "expected"),
    ],
)
def test_weights_load_names_invalid_value(write_file, text, message):
    with pytest.raises(InputError, match=f"w.json.*{message}"):
        Weights.load(write_file("w.json", text))
