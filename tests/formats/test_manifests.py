import gzip
import json
import subprocess

import numpy as np
import pytest
import soundfile

import semlat
from semlat import InputError
from semlat.formats.audio import Recording
from semlat.formats.recordings import find_recordings, shift_to_recording_time
from semlat.formats.transcripts import format_ctm
from semlat.lattice import Result, Understanding, Word

RATE = 16_000
LEFT, RIGHT = np.random.default_rng(0).integers(-9000, 9000, (2, 6 * RATE)) / 32768


def load_audio(path):
    """Return each id's samples, or its error message."""
    return {
        entry.utterance if isinstance(entry, InputError) else entry.id: (
            str(entry)
            if isinstance(entry, InputError)
            else np.concatenate([*entry.read_blocks(RATE)])
        )
        for entry in find_recordings(path, "utf-8")
    }


@pytest.fixture
def recording(tmp_path):
    """A lhotse recording with one file per channel."""
    sources = []
    for channel, samples in enumerate((LEFT, RIGHT)):
        soundfile.write(path := tmp_path / f"channel {channel}.flac", samples, RATE)
        sources.append({"type": "file", "channels": [channel], "source": str(path)})
    return {"id": "call", "sources": sources, "sampling_rate": RATE, "channel_ids": [0, 1]}


@pytest.fixture
def write_manifest(write_file):
    def write_items(name, *items):
        return write_file(
            name, gzip.compress("".join(f"{json.dumps(x)}\n" for x in items).encode())
        )

    return write_items


def make_cut(recording, id="cut", start=1.0, channel=1):
    return {"id": id, "start": start, "duration": 2.0, "channel": channel, "recording": recording}


def make_track(cut, offset, type="MonoCut"):
    return {"cut": cut, "type": type, "offset": offset}


def test_manifest_mixes_one_file_per_channel(recording, write_manifest):
    cuts = (make_cut(recording, "right"), make_cut(recording, "both", channel=[0, 1]))
    audio = load_audio(write_manifest("a.jsonl.gz", recording, *cuts))
    assert np.array_equal(audio["call"], (LEFT + RIGHT) / 2)
    assert np.array_equal(audio["right"], RIGHT[RATE : 3 * RATE])
    assert np.array_equal(audio["both"], audio["call"][RATE : 3 * RATE])


def test_manifest_pads_shorter_channel_file(recording, write_manifest):
    soundfile.write(recording["sources"][0]["source"], LEFT[:1000], RATE)
    expected = (np.pad(LEFT[:1000], (0, len(RIGHT) - 1000)) + RIGHT) / 2
    assert np.array_equal(load_audio(write_manifest("a.jsonl.gz", recording))["call"], expected)


def test_manifest_accepts_only_resample_transform(recording, write_manifest):
    cuts = [
        make_cut(recording | {"id": name, "transforms": [{"name": name, "kwargs": {}}]}, name)
        for name in ("Resample", "Speed")
    ]
    audio = load_audio(write_manifest("a.jsonl.gz", *cuts))
    assert np.array_equal(audio["Resample"], RIGHT[RATE : 3 * RATE])
    assert "line 2, utterance Speed: the transform Speed is not applied" in audio["Speed"]


def test_manifest_reads_padded_and_concatenated_cuts(recording, write_manifest):
    padding = make_track({"id": "padding", "duration": 1.0}, 0.0, "PaddingCut")
    first, second = make_cut(recording, "first"), make_cut(recording, "second", 3.0)
    cuts = [
        {"id": "padded", "tracks": [padding, make_track(first, 1.0)]},
        {"id": "joined", "tracks": [make_track(first, 0.0), make_track(second, 2.0)]},
        {"id": "mixed", "tracks": [make_track(first, 0.0), make_track(second, 1.0)]},
    ]
    audio = load_audio(write_manifest("a.jsonl.gz", *cuts))
    assert list(audio) == ["padded", "first", "second", "mixed"]
    assert np.array_equal(audio["padded"], RIGHT[RATE : 3 * RATE])
    assert np.array_equal(audio["second"], RIGHT[3 * RATE : 5 * RATE])
    assert "overlapping tracks" in audio["mixed"]


def test_manifest_of_supervisions_uses_recordings_beside_it(recording, write_manifest):
    supervision = {"id": "s", "recording_id": "call", "start": 2.0, "duration": 1.0, "channel": 1}
    orphan = supervision | {"id": "orphan", "recording_id": "other"}
    path = write_manifest("calls_supervisions_dev.jsonl.gz", supervision, orphan)
    assert "a supervision manifest names no audio" in load_audio(path)[""]
    write_manifest("calls_recordings_dev.jsonl.gz", recording)
    audio = load_audio(path)
    assert np.array_equal(audio["s"], RIGHT[2 * RATE : 3 * RATE])
    assert "recording other is not in" in audio["orphan"]


def test_wav_scp_reads_archive_that_kaldi_wrote(kaldi, tmp_path, write_file):
    for id, samples in (("left", LEFT), ("right", RIGHT)):
        soundfile.write(tmp_path / f"{id}.wav", samples, RATE)
    source = write_file("source.scp", f"left {tmp_path}/left.wav\nright {tmp_path}/right.wav\n")
    destination = f"ark,scp:{tmp_path}/wav.ark,{tmp_path}/wav.scp"
    subprocess.run(["wav-copy", f"scp:{source}", destination], check=True)
    audio = load_audio(tmp_path)
    assert np.array_equal(audio["left"], LEFT)
    assert np.array_equal(audio["right"], RIGHT)
    write_file("segments", "a right 2 3\nb left 5 -1\n")
    audio = load_audio(tmp_path)
    assert np.array_equal(audio["a"], RIGHT[2 * RATE : 3 * RATE])
    assert np.array_equal(audio["b"], LEFT[5 * RATE :])
    with pytest.raises(InputError, match="no WAV entry at offset 3"):
        list(Recording("a", str(tmp_path / "wav.ark"), offset=3).read_blocks(RATE))


@pytest.mark.parametrize("program", ["flac -c -d -s", "/usr/bin/flac -cds", "flac --decode -c"])
def test_wav_scp_opens_file_of_flac_command(program, recording, write_file):
    path = recording["sources"][0]["source"]
    audio = load_audio(write_file("wav.scp", f"a {program} '{path}' |\n"))
    assert np.array_equal(audio["a"], LEFT)


@pytest.mark.parametrize(
    "command", ["flac -cds a.flac | sox - -t wav - speed 1.1", "flac -cd --skip=9 a.flac", "'", ""]
)
def test_wav_scp_refuses_other_commands(command, write_file):
    assert "semlat runs none" in load_audio(write_file("wav.scp", f"a {command} |\n"))["a"]


def test_shift_to_recording_time_gives_ctm_of_whole_recording():
    whole = Recording("call", "call.wav")
    words = [Word("yes", 0.25, 0.75, 1.0)]
    lattices = [Result.from_words(id, words, 0.0, Understanding(False)).lattice for id in "ab"]
    recordings = [whole.cut_segment("a", 10.0, 12.0), Recording("b", "b.wav")]
    lines = [format_ctm(lattice) for lattice in shift_to_recording_time(lattices, recordings)]
    assert lines == [b"call 1 10.250 0.500 yes 1.000\n", b"b 1 0.250 0.500 yes 1.000\n"]


@pytest.mark.parametrize("file", [("frame_subsampling_factor", "3\n"), ("frame_shift", "0.03")])
def test_read_lattices_uses_frame_shift_of_model_directory(file, tmp_path, write_file, cli):
    (directory := tmp_path / "decode").mkdir()
    archive = write_file("decode/lat.1", "a\n0 1 yes 1,2,1_1_1_1\n1\n\n")

    def get_duration(path, **options):
        (lattice,) = semlat.read_lattices(path, **options)
        return round(lattice.times[-1], 6)

    assert get_duration(directory) == 0.04
    write_file(*file)
    assert get_duration(directory) == get_duration(archive) == 0.12
    assert get_duration(directory, frame_shift=0.02) == 0.08
    assert cli("convert", directory, "-o", tmp_path / "a.pt").status == 0
    assert get_duration(tmp_path / "a.pt") == 0.12
    write_file(file[0], "three")
    with pytest.raises(InputError, match=f"{file[0]}: expected a number"):
        get_duration(directory)
