import math

from semlat.evaluation.hotword_metrics import count_hotword_errors


def test_count_hotword_errors_splits_errors_by_list():
    references = {"a": "ask Ilse Quorvex about the plan", "b": "Telmo left", "c": "Telmo"}
    hypotheses = {"a": "ask ilsa quorvex about plan", "b": "telmo, left Telmo"}
    counts = count_hotword_errors(references, hypotheses, ["Ilse Quorvex", "Telmo"])
    assert str(counts).splitlines() == [
        "%B-WER 75.00 [ 3 / 4 ]",
        "%U-WER 20.00 [ 1 / 5 ]",
        "%PRECISION 50.00 [ 1 / 2 ]",
        "%RECALL 33.33 [ 1 / 3 ]",
    ]


def test_count_hotword_errors_uses_each_utterances_list():
    transcripts = {"a": "alba telmo", "b": "alba telmo"}
    counts = count_hotword_errors(transcripts, transcripts, {"a": ["alba"]})
    assert counts.biased.words.tolist() == [1, 0]


def test_hotword_counts_are_nan_without_terms():
    assert math.isnan(count_hotword_errors({"a": "one"}, {"a": "one"}, []).recall)
