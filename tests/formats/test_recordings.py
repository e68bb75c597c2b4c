import gzip
import json

import numpy as np
import pytest
import soundfile

from semlat import InputError
from semlat.formats.audio import Recording
from semlat.formats.recordings import find_recordings
from semlat.frontends.segmentation import segment_utterances


def make_tone(seconds, rate):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(round(seconds * rate)) / rate)


def read_samples(recording):
    return np.concatenate(list(recording.read_blocks(16_000)))


def list_recordings(path):
    return [
        str(entry) if isinstance(entry, InputError) else entry
        for entry in find_recordings(path, "utf-8-sig")
    ]


@pytest.mark.parametrize(
    ("suffix", "rate", "channels"),
    [
        ("wav", 16_000, 1),
        ("wav", 8_000, 6),
        ("flac", 44_100, 2),
        ("ogg", 22_050, 1),
        ("mp3", 48_000, 2),
    ],
)
def test_read_blocks_converts_format_rate_and_channels(tmp_path, suffix, rate, channels):
    path = tmp_path / f"a.{suffix}"
    soundfile.write(path, np.tile(make_tone(2, rate)[:, None], channels), rate)
    decoded = read_samples(Recording("a", str(path)))
    # FFmpeg can keep the padding of the last Vorbis packet.
    assert len(decoded) == pytest.approx(32_000, abs=400 if suffix == "ogg" else 2)
    assert np.abs(decoded[:31_000] - make_tone(2, 16_000)[:31_000])[1000:].max() < 0.05


def test_read_blocks_reports_cause_of_invalid_audio(tmp_path, write_file):
    soundfile.write(tmp_path / "none.wav", np.zeros(0), 16_000)
    soundfile.write(tmp_path / "nan.wav", np.full(9, np.nan), 16_000, "FLOAT")
    intact_path = tmp_path / "whole.flac"
    soundfile.write(intact_path, np.random.default_rng(0).normal(0, 0.1, 200_000), 16_000)
    write_file("half.flac", intact_path.read_bytes()[:100_000])
    write_file("empty.wav", b"")
    write_file("text.wav", "hello")
    causes = {
        "none.wav": "no samples",
        "nan.wav": "NaN",
        "half.flac": "truncated",
        "empty.wav": "is empty",
        "text.wav": "not WAV",
        "gone.wav": "No such",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            read_samples(Recording("a", str(tmp_path / name)))


def test_read_blocks_warns_of_truncated_wav(tmp_path, write_file, caplog):
    intact_path = tmp_path / "whole.wav"
    soundfile.write(intact_path, make_tone(1, 16_000), 16_000)
    assert (
        len(
            read_samples(
                Recording("a", str(write_file("half.wav", intact_path.read_bytes()[:16_044])))
            )
        )
        == 8000
    )
    assert "half.wav is shorter than its header says" in caplog.text


def test_find_recordings_reads_kaldi_data_directory(tmp_path, write_file):
    path = tmp_path / "my call.wav"
    soundfile.write(path, np.c_[make_tone(3, 8_000), np.zeros(24_000)], 8_000)
    write_file("wav.scp", f"\ufeffcall\t{path} \r\n\r\npiped sox a.sph -t wav - |\r\n")
    call, piped = list_recordings(tmp_path)
    assert call.id == "call"
    assert len(read_samples(call)) == 48_000
    assert "semlat runs none" in piped
    write_file("segments", "a call 0.5 1.5\nb call 2 -1 1\nc call 2 1\nd other 0 1\ne call 9 10\n")
    a, b, c, d, e = list_recordings(tmp_path / "wav.scp")
    assert a.document == "call"
    assert len(read_samples(a)) == len(read_samples(b)) == 16_000
    assert not read_samples(b).any()
    assert "segments, line 3: expected" in c
    assert "other is not in wav.scp" in d
    with pytest.raises(InputError, match="after the audio's end"):
        read_samples(e)


def test_find_recordings_reads_lhotse_manifests(write_file):
    recording = {
        "id": "r",
        "sources": [{"type": "file", "channels": [0, 1], "source": "r.wav"}],
        "sampling_rate": 8000,
    }
    cut = {
        "id": "c",
        "start": 2.0,
        "duration": 5.0,
        "channel": 1,
        "recording": recording,
        "supervisions": [],
        "type": "MonoCut",
    }
    supervisions = [
        {"id": "s1", "start": 0.0, "duration": 1.0},
        {"id": "s2", "start": 3.0, "duration": 2.0, "channel": 0},
    ]
    remote = recording | {"sources": [{"type": "url", "channels": [0], "source": "s3://x"}]}
    lines = [recording, cut, cut | {"supervisions": supervisions}, remote, {"id": "features only"}]
    *recordings, first, second = list_recordings(
        write_file(
            "cuts.jsonl.gz", gzip.compress("".join(f"{json.dumps(x)}\n" for x in lines).encode())
        )
    )
    assert [(x.id, x.document, x.start, x.end, x.channels) for x in recordings] == [
        ("r", "", 0, None, [0, 1]),
        ("c", "r", 2, 7, [1]),
        ("s1", "r", 2, 3, [1]),
        ("s2", "r", 5, 7, [0]),
    ]
    assert "line 4" in first
    assert "local files" in first
    assert "expected a lhotse" in second
    assert list_recordings(write_file("cuts.json", json.dumps([cut], indent=2))) == recordings[1:2]


@pytest.mark.parametrize("block_size", [999, 1 << 20])
def test_segmentation_splits_at_pauses_and_drops_only_silence(block_size):
    random = np.random.default_rng(0)
    segments = [
        np.concatenate((random.normal(0, 0.2, 16_000 * x), np.zeros(int(16_000 * gap))))
        for x, gap in ((5, 2), (20, 0.5), (20, 2), (1, 0))
    ]
    audio = np.concatenate(segments).astype(np.float32)
    parts = list(
        segment_utterances(
            (audio[offset : offset + block_size] for offset in range(0, len(audio), block_size)),
            16_000,
        )
    )
    decoded = np.zeros_like(audio)
    for part in parts:
        decoded[round(part.start * 16_000) :][: len(part.samples)] = part.samples
    assert np.array_equal(decoded, audio)
    assert list(segment_utterances([random.normal(0, 3e-4, 600_000)], 16_000)) == []
    assert len(parts) == 4
    assert not audio[[round(part.start * 16_000) for part in parts[1:]]].any()
    assert [part.start for part in segment_utterances([audio[:400_000]], 16_000)] == [None]
