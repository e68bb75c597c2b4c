import itertools

import numpy as np
import pytest

from phonemes import LEXICON, PHONES, build_toy_channel, build_toy_lexicon, compute_alignment_score
from reference_implementations import enumerate_paths
from semlat import InputError, Result, SemlatError, Simulator, learn_channel
from semlat.lattice import oracle_path
from semlat.recognition.phonemes import SECONDS_PER_PHONE
from semlat.simulation.tree import UNEXPLAINED, match_words

FREQUENCIES = {word: 1 / rank for rank, word in enumerate(LEXICON, 1)}


def make_simulator(**settings):
    return Simulator(build_toy_lexicon(), build_toy_channel(), frequencies=FREQUENCIES, **settings)


def sample_sentences(count, length=6):
    return np.random.default_rng(0).choice(list(LEXICON), (count, length)).tolist()


def convert_to_lists(lattice):
    arrays = (lattice.source, lattice.target, lattice.times, lattice.scores["acoustic"])
    return [lattice.words(np.arange(lattice.num_arcs)), *(item.tolist() for item in arrays)]


@pytest.mark.parametrize("seed", range(5))
def test_match_words_equals_brute_force_without_beam(seed):
    simulator = make_simulator()
    observed = np.random.default_rng(seed).choice(PHONES, 5).tolist()
    channel, (words, tree) = simulator.channel, simulator.vocabulary
    actual = {}
    for begin, end, word, score, _ in zip(
        *match_words(tree, channel.logprob, channel.encode(observed), 1e9), strict=True
    ):
        if word != UNEXPLAINED:
            actual[begin, end, words[word]] = max(
                score, actual.get((begin, end, words[word]), -np.inf)
            )
    assert actual == pytest.approx(
        {
            (begin, end, word): max(
                compute_alignment_score(channel, phones, observed[begin:end], begin == 0)
                for phones in pronunciations
            )
            for begin, end in itertools.combinations(range(6), 2)
            for word, pronunciations in LEXICON.items()
        }
    )


def test_simulator_lattice_depends_only_on_observed_phones():
    simulator = make_simulator(error_rate=0)
    cat = simulator("so cat sack")
    kat = simulator("so kat sack", index=5)
    assert cat.heard == kat.heard
    assert convert_to_lists(cat.lattice) == convert_to_lists(kat.lattice)
    assert convert_to_lists(cat.lattice) == convert_to_lists(
        make_simulator(error_rate=0, seed=9).decode(cat.heard)
    )


def test_simulator_arc_order_does_not_leak_reference():
    simulator = make_simulator(density=12)
    relative_ranks = []
    for index, words in enumerate(sample_sentences(60)):
        lattice = simulator(words, index=index).lattice
        for arc in oracle_path(lattice, words)[0]:
            begin, end = lattice.first_arc[lattice.source[arc] :][:2]
            relative_ranks += [(arc - begin + 0.5) / (end - begin)] * int(end - begin > 3)
    assert len(relative_ranks) > 200
    assert np.mean(relative_ranks) == pytest.approx(0.5, abs=0.06)


def test_simulator_scores_and_times_match_observed_phones():
    utterance = make_simulator(density=4)("stock cats attack")
    lattice = utterance.lattice
    channel = utterance.simulator.channel
    positions = np.rint(lattice.times / SECONDS_PER_PHONE).astype(int)
    for arc, score in enumerate(lattice.totals):
        begin, end = positions[lattice.source[arc]], positions[lattice.target[arc]]
        pronunciations = LEXICON[lattice.vocabulary[lattice.label[arc]]]
        observed = utterance.heard[begin:end]
        exact = [
            compute_alignment_score(channel, phones, observed, begin == 0)
            for phones in pronunciations
        ]
        assert min(abs(score - item) for item in exact) < 1e-6
    assert len({len(path) for path in enumerate_paths(lattice)}) > 1


def test_simulator_noise_is_determined_by_seed():
    def simulate_phones(seed):
        return [
            item.heard
            for item in make_simulator(seed=seed).simulate(map(" ".join, sample_sentences(5)))
        ]

    assert simulate_phones(1) == simulate_phones(1) != simulate_phones(2)


@pytest.mark.parametrize("density", [1, 4, 8])
def test_simulator_reaches_requested_density(density):
    simulator = make_simulator(density=density)
    references = sample_sentences(15)
    arcs = sum(
        simulator(words, index=index).lattice.num_arcs for index, words in enumerate(references)
    )
    assert arcs / sum(map(len, references)) == pytest.approx(density, rel=0.2)


def test_n_best_is_distinct_and_starts_with_best():
    utterance = make_simulator()("stock cats attack")
    hypotheses = utterance.n_best(10)
    assert len(set(map(tuple, hypotheses))) == 10
    assert hypotheses[0] == Result.from_best_path(utterance.lattice).text.split()


def test_simulator_warns_of_oov_words(caplog):
    simulator = make_simulator()
    utterances = list(simulator.simulate(["A dog, a CAT!", "", "dog 東京", "tack"], "t"))
    assert [(u.id, u.words) for u in utterances] == [
        ("t-0001", ["a", "a", "cat"]),
        ("t-0002", ["tack"]),
    ]
    simulator.warn_of_oov_words()
    assert "3 of the words could not be pronounced, and were left out: dog, 東京" in caplog.text
    assert "1 of the words were said, but are not in the decoder's vocabulary: tack" in caplog.text


def test_simulator_decodes_empty_and_unmatched_phones():
    simulator = make_simulator(error_rate=0)
    assert Result.from_best_path(simulator.decode([])).text == ""
    assert simulator.decode("k " * 30).times[-1] == pytest.approx(30 * SECONDS_PER_PHONE)


def test_simulator_rejects_invalid_input():
    with pytest.raises(InputError, match=r"line 2: .* limit of 10,000 phonemes"):
        list(make_simulator().simulate(["cat", "cat " * 4000]))
    with pytest.raises(InputError, match="limited to 1,000 phonemes"):
        make_simulator(density=200).decode("k " * 1001)
    with pytest.raises(InputError, match="no phone 'zh'"):
        make_simulator().decode("k zh")
    with pytest.raises(SemlatError, match="lacks 5 of the lexicon's phones"):
        Simulator(build_toy_lexicon(), frequencies=FREQUENCIES)
    for settings in (
        {"density": 0},
        {"density": np.nan},
        {"error_rate": 25},
        {"frequency_weight": 2},
        {"seed": -1},
    ):
        with pytest.raises(SemlatError, match="must be"):
            make_simulator(**settings)


def test_learn_channel_ignores_pronunciation_variants():
    references = {str(index): words for index, words in enumerate(sample_sentences(40))}
    observed = {
        id: " ".join(LEXICON[w][-1] for w in words).upper().split()
        for id, words in references.items()
    }
    channel = learn_channel(references, observed, build_toy_lexicon())
    assert channel.table.diagonal().min() > 0.99
    with pytest.raises(SemlatError, match="no utterance id in common"):
        learn_channel(references, {"other": ["k"]}, build_toy_lexicon())
