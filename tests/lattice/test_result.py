import json

from semlat.formats.transcripts import format_result
from semlat.lattice import Result, Understanding, Word, from_hypotheses

SLOT = {"name": "room", "value": "hall", "confidence": 0.9, "text": "hall", "start": 1, "end": 2}


def build_result(understanding):
    return Result.from_words("u", [Word("hall", 1.0, 2.0, 1.0)], -1.23456, understanding)


def test_result_exposes_understanding():
    result = build_result(Understanding(True, 0.9, {"room": "hall"}, [SLOT]))
    assert result.in_grammar
    assert result.confidence == 0.9
    assert result.meaning == {"room": "hall"}
    assert result.slots == [SLOT]


def test_result_has_empty_understanding_without_grammar():
    result = Result.from_best_path(from_hypotheses("u", ["hall"], {}))
    assert not result.in_grammar
    assert result.confidence == 0
    assert not result.meaning
    assert not result.slots
    assert list(result.to_dict()) == ["id", "text", "words", "scores"]


def test_to_dict_equals_jsonl_entry_for_rejection():
    result = build_result(
        Understanding(False, 0.123456, threshold=0.5, reason="no match", suggestions=("wall",))
    )
    expected = {
        "id": "u",
        "text": "hall",
        "words": [{"word": "hall", "start": 1.0, "end": 2.0, "confidence": 1.0}],
        "scores": {"score": -1.2346, "words": 1.0},
        "in_grammar": False,
        "confidence": 0.1235,
        "meaning": {},
        "slots": [],
        "tree": None,
        "differences": [],
        "reason": "no match",
        "closest": ["wall"],
    }
    assert result.to_dict() == expected
    assert json.loads(format_result(result.lattice)) == expected
