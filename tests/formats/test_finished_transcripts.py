import json

import pytest

from semlat.errors import InputError
from semlat.formats.finished_transcripts import read_finished_transcript
from semlat.formats.segments import Segment, WordEdit
from semlat.formats.subtitles import (
    MAX_CUE_SECONDS,
    MAX_LINE_CHARACTERS,
    format_subtitles,
    parse_subtitles,
)
from semlat.lattice import Result

SRT = (
    "\ufeff1\r\n00:00:01,000 --> 00:00:02,500\r\n{\\an8}Try <i>quick stream</i>, R&D.\r\n\r\n"
    "2\r\n00:00:03,000 --> 00:00:04,000\r\nBye.\r\n"
)
VTT = (
    "WEBVTT\n\nNOTE quick stream\n\nintro\n00:01.000 --> 00:02.500 line:0\n"
    "<v Al B>Try quick stream, R&amp;D.\n\n00:03.000 --> 00:04.000\nBye.\n"
)
CTM = (
    ";; note\nr A 1.0 0.2 Try 0.9\nr A 1.2 0.3 quick 0.8\nr B 3.0 1.0 Bye.\n"
    "r A 1.5 0.5 stream, 0.7\nr A 2.0 0.5 R&D. 1\n"
)
WHISPER = {
    "text": " Try quick stream, R&D. Bye.",
    "segments": [
        {
            "start": 1.0,
            "end": 2.5,
            "speaker": "A",
            "text": " Try quick stream, R&D.",
            "words": [
                {"word": " Try", "start": 1.0, "end": 1.2},
                {"word": " quick", "start": 1.2, "end": 1.5},
                {"word": " stream,", "start": 1.5, "end": 2.0},
                {"word": " R", "start": 2.0, "end": 2.2},
                {"word": "&D.", "start": 2.2, "end": 2.5},
            ],
        },
        {"start": 3, "end": 4, "text": " Bye."},
    ],
    "language": "en",
}
FILES = {
    "a.srt": SRT,
    "a.vtt": VTT,
    "a.ctm": CTM,
    "a.json": json.dumps(WHISPER),
    "a.txt": "  Try  quick stream, R&D.\n\nBye.",
    "text": "u1\tTry <sil> quick stream, R&D.\nu2 Bye.\n",
}
EDITS = {0: [WordEdit(1, 2, ["Kwikstream,"])]}


@pytest.mark.parametrize("name", FILES)
def test_transcript_round_trips_unchanged(write_file, name):
    transcript = read_finished_transcript(write_file(name, FILES[name]))
    texts = [Result.from_best_path(segment.to_lattice()).text for segment in transcript.segments]
    assert texts == ["Try quick stream, R&D.", "Bye."]
    assert transcript.apply_edits({}) == FILES[name]


@pytest.mark.parametrize("name", ["a.srt", "a.vtt", "a.txt", "text"])
def test_apply_edits_changes_only_the_edited_words(write_file, name):
    expected = "Kwikstream".join(FILES[name].rsplit("quick stream", 1))
    assert read_finished_transcript(write_file(name, FILES[name])).apply_edits(EDITS) == expected


def test_apply_edits_merges_ctm_lines(write_file):
    assert read_finished_transcript(write_file("a.ctm", CTM)).apply_edits(EDITS) == (
        ";; note\nr A 1.0 0.2 Try 0.9\nr A 1.200 0.800 Kwikstream, 0.8\nr B 3.0 1.0 Bye.\n"
        "r A 2.0 0.5 R&D. 1\n"
    )


def test_apply_edits_updates_every_copy_in_whisper_json(write_file):
    transcript = read_finished_transcript(write_file("a.json", FILES["a.json"]))
    expected = json.loads(FILES["a.json"].replace("quick stream", "Kwikstream"))
    expected["segments"][0]["words"][1:3] = [{"word": " Kwikstream,", "start": 1.2, "end": 2.0}]
    assert json.loads(transcript.apply_edits(EDITS)) == expected


def test_apply_edits_keeps_line_break_inside_a_replaced_span():
    source = "1\n00:00:01,000 --> 00:00:02,000\nTry quick\nstream, my friend.\n"
    actual = parse_subtitles(source, "a", is_webvtt=False).apply_edits(EDITS)
    assert actual.endswith("Try Kwikstream,\nmy friend.\n")


@pytest.mark.parametrize("name", ["a.srt", "a.vtt"])
def test_apply_edits_keeps_term_as_text_in_subtitles(write_file, name):
    words = ["<b>A&amp;B</b>", "-->", "{\\b1}x,"]
    edited = read_finished_transcript(write_file(name, FILES[name])).apply_edits(
        {0: [WordEdit(1, 2, words)]}
    )
    assert "<b>" not in edited
    assert read_finished_transcript(write_file(name, edited)).segments[0].words == [
        "Try",
        *words,
        "R&D.",
    ]


@pytest.mark.parametrize(("name", "speaker"), [("a.vtt", "Al B"), ("a.json", "A")])
def test_segment_lattice_keeps_times_and_speaker(write_file, name, speaker):
    segment = read_finished_transcript(write_file(name, FILES[name])).segments[0]
    restored = Segment.from_result(Result.from_best_path(segment.to_lattice()))
    assert (restored.start, restored.end, restored.speaker) == (1.0, 2.5, speaker)


def test_parse_subtitles_accepts_missing_blank_line():
    transcript = parse_subtitles(SRT.replace("\r\n\r\n", "\r\n"), "a", is_webvtt=False)
    assert [segment.words[-1] for segment in transcript.segments] == ["R&D.", "Bye."]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.srt", SRT.replace("03,000 -->", "03,000 ->"), "a.srt, line 6: expected a cue's times"),
        ("a.srt", SRT.replace("00:00:04", "00:xx:04"), "a.srt, line 6: expected a cue's times"),
        ("a.vtt", VTT.replace("00:04.000", "00:02.000"), "a.vtt, line 9: the cue ends before"),
        ("a.ctm", CTM.replace("1.2", "soon"), "a.ctm, line 3: expected `recording channel"),
        ("a.json", '{"segments": [{"text": 3}]}', "a.json: segment 0 must be an object"),
        ("a.json", '{"segments": [{"text": "", "end": "x"}]}', "the times of segment 0"),
        ("a.json", "[]", 'a.json: expected {"segments"'),
        ("a.doc", "", "a.doc: format must be one of"),
    ],
)
def test_read_finished_transcript_locates_bad_input(write_file, name, content, message):
    with pytest.raises(InputError, match=message):
        read_finished_transcript(write_file(name, content))


@pytest.mark.parametrize("is_webvtt", [False, True])
def test_format_subtitles_splits_long_segment_into_readable_cues(is_webvtt):
    words = [
        "This",
        "sentence",
        "runs",
        "on",
        "for",
        "quite",
        "a",
        "while,",
        "and",
        "<b>",
        "then",
        "it",
        "ends.",
    ] * 5
    text = "".join(format_subtitles([Segment("u", words, 3600.0, 3630.0, "Al")], is_webvtt))
    cues = parse_subtitles(text, "a", is_webvtt).segments
    assert [word for cue in cues for word in cue.words] == words
    assert (cues[0].start, cues[-1].end) == (3600.0, 3630.0)
    assert all(cue.end - cue.start <= MAX_CUE_SECONDS for cue in cues)
    assert all(cue.words[-1][-1] in ".," for cue in cues)
    visible_text = text.replace("<v Al>", "").replace("&lt;", "<").replace("&gt;", ">")
    assert max(map(len, visible_text.splitlines())) <= MAX_LINE_CHARACTERS


def test_format_subtitles_splits_at_a_pause():
    segment = Segment("u", ["one", "two"], 0.0, 5.0, word_times=[(0.0, 1.0), (4.0, 5.0)])
    assert "".join(format_subtitles([segment], is_webvtt=False)) == (
        "1\n00:00:00,000 --> 00:00:01,000\none\n\n2\n00:00:04,000 --> 00:00:05,000\ntwo\n\n"
    )


def test_format_subtitles_requires_times():
    with pytest.raises(InputError, match="utterance u: subtitles need times"):
        list(format_subtitles([Segment("u", ["word"])], is_webvtt=True))
