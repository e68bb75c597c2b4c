import gzip

import pytest

from reference_implementations import build_random_lattice, compute_sentence_scores
from semlat import InputError, Result, read_lattices, write_lattices
from semlat.formats.conventions import is_acoustic_only

SPECIAL_WORDS = ["", "'cause", "didn't", 'say"so', "a\\b", "naïve", "日本", "1,5", "W=x", "#x"]
SLF = ["slf", "slf-nodes", "pocketsphinx"]
KALDI = ["kaldi", "kaldi-text", "kaldi-lattice", "kaldi-lattice-text"]


def write_and_read(lattices, path, format, **options):
    assert write_lattices(lattices, path, format, **options) == len(lattices)
    return list(read_lattices(path, words=f"{path}.words.txt" if format in KALDI else None))


@pytest.mark.parametrize("name", ["out.x", "out.x.gz"])
@pytest.mark.parametrize("format", [*SLF, *KALDI, "openfst", "nbest"])
def test_round_trip_preserves_sentences_and_scores(tmp_path, format, name):
    lattices = [build_random_lattice(seed, SPECIAL_WORDS, id=f"u{seed}") for seed in range(60)]
    for expected, actual in zip(
        lattices, write_and_read(lattices, tmp_path / name, format, n=10**5), strict=True
    ):
        assert actual.id == expected.id
        assert compute_sentence_scores(actual) == pytest.approx(
            compute_sentence_scores(expected), rel=1e-6
        )


@pytest.mark.parametrize("format", [*SLF, "kaldi", "kaldi-text"])
def test_round_trip_preserves_times_and_columns(tmp_path, demo_lattices, format):
    for expected, actual in zip(
        demo_lattices[:3],
        write_and_read(demo_lattices[:3], tmp_path / "out.x", format),
        strict=True,
    ):
        assert is_acoustic_only(actual)
        old = Result.from_best_path(expected)
        new = Result.from_best_path(actual.with_weights(expected.weights))
        assert new.scores == pytest.approx(old.scores)
        assert [(word.word, round(word.start, 3), round(word.end, 3)) for word in new.words] == [
            (word.word, word.start, word.end) for word in old.words
        ]


@pytest.mark.parametrize("format", ["slf", "kaldi", "kaldi-text", "openfst"])
def test_second_round_trip_adds_no_arcs(tmp_path, format):
    once = write_and_read(
        [build_random_lattice(seed, id=f"u{seed}") for seed in range(20)], tmp_path / "1.x", format
    )
    twice = write_and_read(once, tmp_path / "2.x", format)
    assert [lattice.num_arcs for lattice in twice] == [lattice.num_arcs for lattice in once]


@pytest.mark.parametrize("format", KALDI)
def test_write_lattices_indexes_entries_in_scp(tmp_path, write_file, format):
    lattices = [build_random_lattice(seed, id=f"u{seed}") for seed in range(5)]
    write_lattices(lattices, tmp_path / "lat.ark", format, scp=tmp_path / "lat.scp")
    index = write_file(
        "some.scp", "".join((tmp_path / "lat.scp").read_text().splitlines(True)[::-2])
    )
    selected = list(read_lattices(index, words=tmp_path / "lat.ark.words.txt"))
    assert [lattice.id for lattice in selected] == ["u4", "u2", "u0"]
    assert compute_sentence_scores(selected[1]) == pytest.approx(
        compute_sentence_scores(lattices[2]), rel=1e-6
    )


def test_read_lattices_lists_output_directory_in_natural_order(tmp_path):
    lattices = [build_random_lattice(seed, id=f"u{seed}") for seed in (10, 9)]
    write_lattices(lattices, tmp_path / "out", "slf")
    (tmp_path / "out" / "text").write_text("u9 not a lattice\n")
    assert [lattice.id for lattice in read_lattices(tmp_path / "out")] == ["u9", "u10"]


def test_write_lattices_rejects_path_traversal_and_duplicate_ids(tmp_path):
    lattices = [build_random_lattice(1, id=id) for id in ("../evil", "same", "same")]
    errors = []
    assert write_lattices(lattices, tmp_path / "out", "slf", on_error=errors.append) == 1
    assert [error.utterance for error in errors] == ["../evil", "same"]
    assert [path.name for path in tmp_path.rglob("*.slf")] == ["same.slf"]


@pytest.mark.parametrize("format", ["text", "ctm", "jsonl", "nbest", "openfst"])
def test_write_lattices_rejects_acoustic_only_ranking(tmp_path, demo_lattices, format):
    with pytest.raises(InputError, match="no LM scores"):
        write_lattices(demo_lattices[:1], tmp_path / "out.x", format)


def test_write_lattices_preserves_existing_file_on_interrupt(tmp_path, write_file):
    def yield_then_interrupt():
        yield build_random_lattice(0)
        raise KeyboardInterrupt

    output = write_file("out.txt.gz", gzip.compress(b"old"))
    with pytest.raises(KeyboardInterrupt):
        write_lattices(yield_then_interrupt(), output, "text")
    assert gzip.decompress(output.read_bytes()) == b"old"
    assert list(tmp_path.iterdir()) == [output]
