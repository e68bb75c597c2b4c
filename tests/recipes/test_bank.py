from collections import Counter

import pytest

pytest.importorskip("transformers")  # the recipe imports its acoustic models

from egs.bank.corpus import read_replies
from egs.bank.run import parse_longest_span, parse_transcript


def test_read_replies_separates_callers(data):
    dev, test = (read_replies(data, part) for part in ("dev", "test"))
    assert {reply.caller for reply in dev}.isdisjoint(reply.caller for reply in test)
    assert Counter(reply.slot for reply in dev).keys() == {"amount", "time", "day", "phone", None}


def test_grammar_gives_task_values_of_human_transcripts(data):
    for reply in read_replies(data, "dev"):
        if reply.slot:
            words = reply.transcript.split()
            expected = {reply.slot: reply.value}
            assert parse_longest_span(words, reply.slot) == expected
            assert parse_transcript(words, reply.slot) in (expected, {})
