import importlib.util
import zipfile
from collections import Counter

import numpy as np
import pytest
from egs.common import controls
from egs.masc.local import additions, lattices, lists, text
from egs.masc.local.corpus import GENRES, CorpusPassage, read_masc
from egs.masc.local.lattices import SimulatedSpeech
from egs.masc.local.measures import CONTENT_CORRECT, WordCounter, compute_percentage, estimate_ratio

from reference_implementations import build_confusion_network, build_random_lattice, enumerate_paths
from semlat import SemlatError

TOPICS = {
    "ward": ["doctor", "nurse", "patient", "hospital", "surgeon", "medicine"],
    "sea": ["boat", "sailor", "ship", "harbor", "sail", "deck"],
}


def build_passages(count=6):
    random = np.random.default_rng(0)
    return [
        CorpusPassage(topic, f"{topic}{index}", random.choice(words, (8, 5)).tolist())
        for index in range(count // 2)
        for topic, words in TOPICS.items()
    ]


def build_speech():
    """The last two words of each sentence have a competitor from the other topic."""
    competitors = dict(zip(*TOPICS.values(), strict=True))
    competitors |= {b: a for a, b in competitors.items()}
    sentences = [(passage, words) for passage in build_passages() for words in passage.sentences]
    sausages = [
        build_confusion_network(
            *zip(words[:3]), *(sorted((word, competitors[word])) for word in words[3:])
        )
        for _, words in sentences
    ]
    labels = (
        np.array([getattr(passage, name) for passage, _ in sentences])
        for name in ("document", "genre")
    )
    return SimulatedSpeech(sausages, [words for _, words in sentences], *labels)


def test_read_masc_separates_test_and_development_documents(tmp_path):
    genres = " ".join(GENRES.values()).split()
    with zipfile.ZipFile(tmp_path / "masc_tagged.zip", "w") as archive:
        names = {f"{genre}-{size}.txt": (genre, size) for genre in genres for size in (20, 70, 130)}
        archive.writestr(
            "masc_tagged/categories.txt", "".join(f"{n} {g}\n" for n, (g, _) in names.items())
        )
        for name, (_, size) in names.items():
            archive.writestr(
                f"masc_tagged/{name}", "I_PRP do_VB n't_RB owe_VB $_$ 2_CD ._. \n\n" * size
            )
    corpus = read_masc(tmp_path)
    assert [passage.document for passage in corpus.test] == [f"{genre}-130.10" for genre in genres]
    assert [passage.document for passage in corpus.development] == [
        f"{genre}-70.10" for genre in genres
    ]
    assert corpus.test[0].sentences == [["i", "don't", "owe", "two", "dollars"]] * 50
    assert len(corpus.long_test[0].sentences) == 100
    with pytest.raises(SemlatError, match=r"masc_tagged\.zip"):
        read_masc(tmp_path / "nowhere")


def test_word_counter_counts_correct_and_content_words(wordnet):
    counts = WordCounter(wordnet).count_words(
        ["the", "doctor", "saw", "the", "river"], ["the", "the", "doctor", "saw", "a", "liver"]
    )
    assert (counts[0], compute_percentage(counts), counts[-1]) == (5, 60, 3)
    assert (
        compute_percentage(
            WordCounter(wordnet).count_words(["the", "doctor", "river"], ["the", "doctor"]),
            CONTENT_CORRECT,
        )
        == 50
    )


def test_estimate_ratio_resamples_whole_units():
    values, ones = np.repeat([0.0, 1.0] * 4, 50), np.ones(400)
    by_item, by_unit = (
        estimate_ratio(values, ones, np.arange(400)),
        estimate_ratio(values, ones, np.arange(400) // 50),
    )
    assert by_item == pytest.approx((0.5, 0.451, 0.549), abs=0.005)
    assert by_unit == pytest.approx((0.5, 0.125, 0.875))


def test_sample_paths_is_uniform_without_scores():
    lattice = build_random_lattice(5, states=9).with_weights({"acoustic": 0, "lm": 0})
    expected = Counter(tuple(lattice.words(np.array(path))) for path in enumerate_paths(lattice))
    sampled = Counter(map(tuple, lattices.sample_paths(lattice, 5000, np.random.default_rng(0))))
    assert len(expected) > 3
    assert 10 ** lattices.compute_log10_path_count(lattice) == pytest.approx(expected.total())
    assert {words: n / 5000 for words, n in sampled.items()} == pytest.approx(
        {words: n / expected.total() for words, n in expected.items()}, abs=0.02
    )


def test_uncertainty_reduction_ranges_from_zero_to_one_bit():
    low, high = np.zeros(10), np.ones(10)
    assert text.compute_uncertainty_reduction(low, low) == pytest.approx(0)
    assert text.compute_uncertainty_reduction(low, high) == pytest.approx(1)


def test_association_by_distance_exceeds_shuffled_control(wordnet, monkeypatch):
    monkeypatch.setattr(text, "DISTANCES", (3,))
    curves = text.measure_association_by_distance(
        text.Text.from_passages(build_passages(2), wordnet), wordnet
    )
    assert (
        curves["WordNet, without repeated words"][0].value
        > 1.5 * curves["Shuffled, without repeated words"][0].value
    )


def parse_table(table):
    return [row.strip("| ").split(" | ") for row in table.splitlines()[2:]]


def test_association_distinguishes_and_predicts_topical_text(wordnet):
    topical, words = (
        text.Text.from_passages(build_passages(), wordnet),
        [*TOPICS["ward"], *TOPICS["sea"]],
    )
    for _, in_text, _, in_control, *_ in parse_table(
        text.format_association_table(topical, wordnet, words)
    ):
        assert float(in_text) > float(in_control)
    table = text.format_perplexity_table(topical, topical, wordnet, dict.fromkeys(words, 1.0))
    perplexity = {model: float(value) for model, value, _ in parse_table(table)}
    assert perplexity["Uniform and association"] < perplexity["Uniform"] == len(words)


def test_search_by_meaning_beats_unguided_paths(wordnet):
    systems = lattices.search_by_meaning(build_speech(), wordnet)
    for genre, unguided, *searches in parse_table(
        lattices.format_genre_table(build_speech(), systems)
    )[:2]:
        assert genre in TOPICS
        assert float(unguided) + 5 < min(map(float, searches[:3]))


def test_controls_ignore_context(wordnet):
    for control in (
        controls.build_entry_length_control(wordnet),
        controls.build_frequency_control(wordnet),
    ):
        singles = [control.activity([word, word]) for word in ("run", "nurse", "kumquat")]
        assert singles == sorted(singles, reverse=True)
        assert control.activity(["run", "nurse", "kumquat"]) == pytest.approx(np.mean(singles))
    filled = controls.with_filler_entries(wordnet)
    assert (len(wordnet.primitives("the")), len(filled.primitives("the"))) == (0, 200)
    assert set() < filled.primitives("nurse") < wordnet.primitives("nurse")


def test_evaluate_additions_shows_gain_from_meaning(wordnet, monkeypatch):
    monkeypatch.setattr(additions, "_ACTIVITY_WEIGHTS", (0.0, 100.0))
    monkeypatch.setattr(additions, "_tune_weights", lambda _, start: dict(start))

    def apply_flat_model(lattice):
        return lattice.with_scores({"lm": np.zeros(lattice.num_arcs)}, {"lm": 1.0})

    systems = additions.evaluate_additions(
        "Flat", apply_flat_model, build_speech(), build_speech(), wordnet
    )
    accuracy = {name: compute_percentage(counts) for name, counts in systems.items()}
    assert (
        accuracy["Flat, meaning"] > 97 > 85 > max(accuracy["Flat"], accuracy["Flat, entry length"])
    )
    assert accuracy["Flat, activity"] > accuracy["Flat"] + 10
    assert set().union(*additions.list_comparisons("Flat")) == systems.keys()


def test_rank_lists_spans_range_of_accuracies(wordnet, tmp_path, monkeypatch, require_dependency):
    monkeypatch.setattr(lists, "HYPOTHESES_PER_LIST", 20)
    rankings = lists.rank_lists(build_speech(), {"Activity": wordnet}, WordCounter(wordnet))
    accuracy = [compute_percentage(counts) for counts in rankings.baseline]
    assert accuracy == sorted(accuracy)
    assert accuracy[0] < 85 < 97 < accuracy[-1]
    assert rankings.compute_gains("Activity")[0].low > 5
    require_dependency(importlib.util.find_spec("matplotlib"), "the `plot` extra is not installed")
    from egs.masc.local import plots

    for plot in (plots.plot_error_reduction, plots.plot_accuracy_and_length, plots.plot_inclusion):
        plot(rankings, path := tmp_path / f"{plot.__name__}.png")
        assert path.read_bytes().startswith(b"\x89PNG")
