import numpy as np
import pytest

from phonemes import PHONES, build_toy_channel, compute_alignment_score
from semlat import Channel, InputError, SemlatError, load_channel, save_channel
from semlat.phonetics.alignment import Strings, align_strings, count_edits

TABLE = "semlat-channel-1\t-\ta\tb\n-\t0.9\t0.05\t0.05\na\t0.1\t0.7\t0.2\nb\t0\t0.25\t0.75\n"


def sample_speech(count, length=12, seed=0):
    return np.random.default_rng(seed).choice(PHONES, (count, length)).tolist()


@pytest.mark.parametrize("seed", range(30))
def test_align_strings_finds_most_probable_alignment(seed):
    channel = build_toy_channel(seed, noise=0.6)
    rng = np.random.default_rng(seed)
    reference, observed = (rng.choice(PHONES, rng.integers(7)).tolist() for _ in range(2))
    strings = (
        Strings.from_sequences([reference], channel.phone_ids),
        Strings.from_sequences([observed], channel.phone_ids),
    )
    counts = count_edits(*strings, align_strings(*strings, channel.table), channel.table.shape)
    expected = compute_alignment_score(channel, reference, observed) + np.log(channel.table[0, 0])
    assert (counts * np.log(channel.table)).sum() == pytest.approx(expected)


def test_transmit_samples_from_table():
    channel = build_toy_channel()
    rng = np.random.default_rng(0)
    observed = channel.transmit(["k"] * 10_000, rng)
    inserted = channel.table[0, 1:] / channel.table[0, 0]
    fractions = [observed.count(phone) / 10_000 for phone in PHONES]
    assert fractions == pytest.approx(channel.table[1, 1:] + inserted, abs=0.012)


def test_channel_learn_recovers_table():
    true_channel = build_toy_channel(noise=0.15)
    rng = np.random.default_rng(1)
    learned = Channel.learn(
        (reference, true_channel.transmit(reference, rng)) for reference in sample_speech(400)
    )
    order = [0, *learned.encode(PHONES)]
    assert learned.table[np.ix_(order, order)] == pytest.approx(true_channel.table, abs=0.035)


@pytest.mark.parametrize("rate", [0, 0.1, 0.5])
def test_with_error_rate_generalizes_to_other_speech(rate):
    scaled = build_toy_channel().with_error_rate(rate, sample_speech(150))
    assert scaled.measure_error_rate(sample_speech(300, seed=1)) == pytest.approx(rate, abs=0.03)


def test_with_scaled_errors_keeps_confusion_ratios():
    before = build_toy_channel().table[1]
    after = build_toy_channel().with_scaled_errors(0.2).table[1]
    assert after[2:] / after[0] == pytest.approx(before[2:] / before[0])


def test_with_error_rate_rejects_noiseless_channel():
    with pytest.raises(SemlatError, match="too few errors"):
        Channel(PHONES, np.eye(6)).with_error_rate(0.1, sample_speech(10))


def test_save_channel_round_trips(tmp_path):
    save_channel(build_toy_channel(), tmp_path / "c.tsv")
    loaded = load_channel(tmp_path / "c.tsv")
    assert loaded.phones == tuple(PHONES)
    assert loaded.table == pytest.approx(build_toy_channel().table, abs=1e-4)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TABLE.replace("\n", "\r\n\r\n"),
        TABLE.replace("\ta\tb", "\tA\tB"),
        "My channel\n" + TABLE.replace("\t", ","),
        TABLE.replace("\t", ";").replace(".", ","),
        TABLE.replace("\t", "  ").replace("0.25", "25%"),
        "semlat-channel-1 a b -\nb .25 .75 0\n# note\na .7 .2 .1\n- .05 .05 .9",
    ],
)
def test_load_channel_reads_spreadsheet_variants(write_file, text):
    assert load_channel(write_file("b", text)).table == pytest.approx(
        load_channel(write_file("a", TABLE)).table
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.7\t", "0.6\t", "line 3: the row of a is not a distribution: it sums to 0.9"),
        ("0\t0.25", "-0.25\t0.5", "line 4: the row of b is not a distribution: it has -0.25"),
        ("0.7\t", "nan\t", "line 3: the row of a is not a distribution"),
        ("0.7\t", "most\t", "line 3: the row of a has 'most'"),
        ("0.7\t", "", "line 3: the row of a has 2 numbers, not 3"),
        ("0.9\t0.05", "0\t0.95", "line 2: the row of - would insert without end"),
        ("\nb\t", "\na\t", "line 4: a has two rows"),
        ("\nb\t0\t0.25\t0.75", "", "no row for b"),
        ("channel-1", "channel-2", "format 2"),
        ("semlat-channel-1", "", "expected a heading"),
    ],
)
def test_load_channel_names_malformed_row(write_file, old, new, message):
    with pytest.raises(InputError, match=message):
        load_channel(write_file("c.tsv", TABLE.replace(old, new)))


def test_bundled_channel_confuses_similar_phones():
    channel = load_channel()
    m, n, sh = channel.encode("m n SH")
    assert len(channel.phones) == 39
    assert channel.table[m, n] > 10 * channel.table[m, sh]
