import io
import os
import sys
import threading

import av
import numpy as np
import pytest
import scipy.signal
import soundfile

from semlat import InputError
from semlat.formats.audio import Recording
from semlat.formats.recordings import find_recordings

RATE = 16_000


def make_chirp(seconds, rate=RATE):
    """No two stretches of a chirp are alike, so a misplaced segment does not match."""
    times = np.arange(round(seconds * rate)) / rate
    return (0.4 * np.sin(2 * np.pi * (200 + 60 * times) * times)).astype(np.float32)


def encode(samples, format, codec, rate=RATE, options=None, codec_options=None):
    output = io.BytesIO()
    with av.open(output, "w", format, container_options=options or {}) as container:
        stream = container.add_stream(codec, rate, codec_options or {}, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.sample_rate, frame.pts = rate, 0
        container.mux(stream.encode(frame) + stream.encode(None))
    return output.getvalue()


def encode_with_libsndfile(samples, format, subtype=None, rate=RATE, **options):
    output = io.BytesIO()
    soundfile.write(output, samples, rate, subtype, format=format, **options)
    return output.getvalue()


ENCODERS = {
    "wav": lambda x: encode_with_libsndfile(x, "WAV"),
    "wav-u8": lambda x: encode_with_libsndfile(x, "WAV", "PCM_U8"),
    "wav-24": lambda x: encode_with_libsndfile(x, "WAV", "PCM_24"),
    "wav-double": lambda x: encode_with_libsndfile(x, "WAV", "DOUBLE"),
    "wav-ulaw": lambda x: encode_with_libsndfile(x, "WAV", "ULAW"),
    "wav-extensible": lambda x: encode_with_libsndfile(np.tile(x[:, None], 9), "WAVEX"),
    "rf64": lambda x: encode_with_libsndfile(x, "RF64"),
    "w64": lambda x: encode_with_libsndfile(x, "W64"),
    "aiff": lambda x: encode_with_libsndfile(x, "AIFF"),
    "au": lambda x: encode_with_libsndfile(x, "AU"),
    "caf": lambda x: encode_with_libsndfile(x, "CAF"),
    "sphere": lambda x: encode_with_libsndfile(x, "NIST"),
    "flac": lambda x: encode_with_libsndfile(np.c_[x, x], "FLAC"),
    "vorbis": lambda x: encode_with_libsndfile(x, "OGG", "VORBIS"),
    "opus": lambda x: encode_with_libsndfile(x, "OGG", "OPUS"),
    "mp3": lambda x: encode_with_libsndfile(x, "MP3"),
    "mp3-id3": lambda x: encode(x, "mp3", "libmp3lame"),
    "m4a": lambda x: encode(x, "ipod", "aac"),
    "mp4": lambda x: encode(x, "mp4", "aac"),
    "webm": lambda x: encode(x, "webm", "libopus"),
}


def read_samples(path, **fields):
    return np.concatenate(list(Recording("a", str(path), **fields).read_blocks(RATE)))


def find_index(segment, whole):
    """Return the index in `whole` at which `segment` matches, within a lossy codec's error."""
    index = int(scipy.signal.correlate(whole, segment, "valid").argmax())
    assert np.sqrt(np.mean((whole[index : index + len(segment)] - segment) ** 2)) < 0.03
    return index


@pytest.fixture
def pipe_to_stdin(monkeypatch):
    """Return a function that feeds bytes to standard input, which closes when `done` is set."""
    resources = []

    def feed(data, done=None):
        read_fd, write_fd = os.pipe()

        def write_all():
            with os.fdopen(write_fd, "wb") as pipe:
                pipe.write(data)
                pipe.flush()
                if done:
                    done.wait(20)
                    done.set()

        thread = threading.Thread(target=write_all, daemon=True)
        thread.start()
        resources.append(os.fdopen(read_fd))
        monkeypatch.setattr(sys, "stdin", resources[-1])

    yield feed
    for resource in resources:
        resource.close()


@pytest.mark.parametrize("format", ENCODERS)
def test_read_blocks_decodes_file_and_pipe_equally(format, write_file, pipe_to_stdin):
    expected = make_chirp(3)
    data = ENCODERS[format](expected)
    pipe_to_stdin(data)
    for path in (write_file("no-suffix", data), "-"):
        actual = read_samples(path)
        assert len(actual) == pytest.approx(len(expected), abs=0.07 * RATE)
        assert find_index(expected[RATE : 2 * RATE], actual) == pytest.approx(RATE, abs=0.04 * RATE)


@pytest.mark.parametrize("format", ENCODERS)
def test_read_blocks_seeks_to_segment(format, write_file):
    path = write_file("audio", ENCODERS[format](make_chirp(12)))
    whole = read_samples(path)
    for start, end in ((0.25, 1.0), (7.125, 9.0), (11.0, 11.5)):
        segment = read_samples(path, start=start, end=end)
        assert len(segment) == pytest.approx((end - start) * RATE, abs=1)
        # WebM's timestamps are whole milliseconds.
        tolerance = 0.001 if format == "webm" else 1e-9
        assert find_index(segment, whole) / RATE == pytest.approx(start, abs=tolerance)
    with pytest.raises(InputError, match="after the audio's end"):
        read_samples(path, start=30.0)


def test_read_blocks_decodes_whole_variable_rate_mp3_without_xing_header(write_file):
    noise = np.random.default_rng(0).normal(0, 0.2, 2 * RATE)
    samples = np.concatenate((noise, make_chirp(8) / 100))
    data = encode_with_libsndfile(samples, "MP3", bitrate_mode="VARIABLE", compression_level=0.1)
    second_frame = data.index(data[:2], data.index(b"LAME"))
    path = write_file("a.mp3", data[second_frame:])
    assert b"Xing" not in path.read_bytes()
    assert len(read_samples(path)) / RATE == pytest.approx(10, abs=0.15)


@pytest.mark.parametrize("second_rate", [RATE, 48_000])
@pytest.mark.parametrize("format", ["mp3", "mp3-id3", "vorbis", "opus"])
def test_read_blocks_decodes_every_part_of_joined_file(format, second_rate, write_file):
    second = make_chirp(5, second_rate)[2 * second_rate :]
    if format == "mp3-id3":
        second_data = encode(second, "mp3", "libmp3lame", second_rate)
    else:
        container = ("MP3", None) if format == "mp3" else ("OGG", format.upper())
        second_data = encode_with_libsndfile(second, *container, rate=second_rate)
    path = write_file("joined", ENCODERS[format](make_chirp(2)) + second_data)
    whole = read_samples(path)
    assert len(whole) / RATE == pytest.approx(5, abs=0.25)
    assert find_index(make_chirp(4)[3 * RATE :], whole) / RATE == pytest.approx(3, abs=0.2)
    segment = read_samples(path, start=3.5, end=4.5)
    assert find_index(segment, whole) / RATE == pytest.approx(3.5, abs=0.07)  # two MP3 frames


@pytest.mark.parametrize("first_sample", [-1, -1025, 0])
def test_read_blocks_reads_raw_pipe_that_starts_like_mp3(first_sample, pipe_to_stdin):
    samples = np.rint(make_chirp(1) * 32768).astype("<i2")
    samples[0] = first_sample
    pipe_to_stdin(samples.tobytes())
    assert np.array_equal(read_samples("-") * 32768, samples)


@pytest.mark.parametrize("format", ["wav", "wav-24", "aiff", "sphere", "mp3", "opus", "webm"])
def test_read_blocks_yields_audio_before_pipe_closes(format, pipe_to_stdin):
    done = threading.Event()
    pipe_to_stdin(ENCODERS[format](make_chirp(8)), done)
    blocks = Recording("a", "-").read_blocks(RATE)
    sample_count = 0
    while sample_count < 7 * RATE:
        sample_count += len(next(blocks))
    assert not done.is_set()
    done.set()


def test_read_blocks_refuses_playlist_that_names_another_file(write_file):
    write_file("other.wav", ENCODERS["wav"](make_chirp(1)))
    with pytest.raises(InputError, match="not WAV"):
        read_samples(write_file("a.wav", "ffconcat version 1.0\nfile other.wav\n"))


def test_find_recordings_names_skipped_files(tmp_path, write_file, caplog):
    for name in ("a.M4A", "b.webm", "c.mp4", "d.pcm", "e", "text", "notes.txt"):
        write_file(name, "content")
    assert [recording.id for recording in find_recordings(tmp_path, "utf-8")] == ["a", "b", "c"]
    named = [message.rpartition(os.sep)[2] for message in caplog.messages]
    assert sorted(named) == ["d.pcm", "e"]


@pytest.mark.parametrize("format", ["wav", "flac", "mp3", "ipod"])
def test_read_blocks_ignores_tags_that_are_not_utf8(format, write_file):
    output = io.BytesIO()
    codec = {"wav": "pcm_s16le", "ipod": "aac"}.get(format, format)
    with av.open(output, "w", format) as container:
        container.metadata["title"] = "cafX"
        stream = container.add_stream(codec, RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(make_chirp(1)[None], "flt", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        container.mux(stream.encode(frame) + stream.encode(None))
    assert b"cafX" in output.getvalue()
    path = write_file("audio", output.getvalue().replace(b"cafX", b"caf\xe9"))
    assert len(read_samples(path)) == pytest.approx(RATE, rel=0.07)
