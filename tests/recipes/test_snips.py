import itertools
import json

import pytest
from egs.common.comparison import Dataset
from egs.common.whole_system import evaluate_whole_system
from egs.snips.local import accuracy, corpus, models, speed

import semlat
from phonemes import LEXICON, build_toy_channel, build_toy_lexicon
from semlat.formats.arpa import write_arpa
from semlat.learning.grammar.examples import read_inline

THINGS = ("cat", "sock", "stock", "task")
EXAMPLES = [
    read_inline(f"{verb} [{first}](thing) {link} [{second}](place)", verb.title())
    for (verb, link), first, second in itertools.product(
        (("attack", "at"), ("toss", "so")), THINGS, THINGS
    )
]
SETTING = corpus.Setting(
    EXAMPLES[::3], EXAMPLES[1::3], EXAMPLES[2::3], [*LEXICON], {"thing": {"tot"}}
)


@pytest.fixture(scope="module")
def speech():
    simulator = semlat.Simulator(
        build_toy_lexicon(), build_toy_channel(noise=0.2), frequencies=dict.fromkeys(LEXICON, 1)
    )
    return accuracy.SimulatedSpeech.simulate(SETTING.test, simulator)


def train_lm(directory, order):
    ngrams = models.estimate_word_ngrams(SETTING, order, "in sentences", 0.75)
    with (directory / "lm.arpa").open("wb") as stream:
        write_arpa(ngrams, stream)
    return ngrams, semlat.load_lm(directory / "lm.arpa")


def test_bigram_grammar_matches_lm_scores(tmp_path):
    ngrams, lm = train_lm(tmp_path, 2)
    parser = semlat.Parser(semlat.Grammar(models.build_bigram_grammar(ngrams)))
    for words in (EXAMPLES[1].words, ["tot", "cats", "a"]):
        assert parser.find_best_parse(words).score == pytest.approx(
            lm.score_sentence(words), abs=1e-3
        )


def test_paper_setting_has_distinct_in_vocabulary_sentences(data, tmp_path):
    examples = corpus.read_snips(data / "snips", tmp_path, bool, "train")
    setting = corpus.build_paper_setting(examples)
    sample = setting.training + setting.development + setting.test
    assert (len(examples), len(setting.training), len(setting.test)) == (13_784, 600, 400)
    assert len({tuple(example.words) for example in sample}) == len(sample)
    assert {word for example in sample for word in example.words} <= set(setting.vocabulary)
    assert len({example.tag for example in setting.test}) == 7


def test_tables_report_tuned_systems(speech, tmp_path):
    systems = accuracy.tune_systems(SETTING, speech, tmp_path / "log.json")
    rates = json.loads((tmp_path / "log.json").read_text())
    best = min(rate for key, rate in rates.items() if key.startswith("learn_grammar"))
    table = accuracy.format_error_table(SETTING, systems, {"toy": speech}).splitlines()
    assert table[2].split(" | ")[3] == f"{best:.2f}"
    grammar = models.learn_grammar(SETTING)
    wrong_target = accuracy.format_target_table(grammar, speech).splitlines()[-1].split(" | ")
    assert wrong_target[2] == "0.0 [0.0, 0.0]"
    rows = speed.format_guidance_table(speech.build_recogniser(grammar), speech).splitlines()[2:]
    assert float(rows[1].split(" | ")[2]) > 1


def test_whole_system_evaluates_each_source(speech, tmp_path):
    utterances = [
        speech.simulator(example.words, str(index), index)
        for index, example in enumerate(EXAMPLES[1::2])
    ]
    data = Dataset(
        [utterance.lattice for utterance in utterances],
        {utterance.id: utterance.words for utterance in utterances},
        None,
        str,
    )
    targets = {utterance.id: utterance.words[0].title() for utterance in utterances}
    grammar, start = semlat.learn(EXAMPLES).grammar(), semlat.Weights.of(1.0)
    errors = evaluate_whole_system(train_lm(tmp_path, 1)[1], grammar, targets, data, data, start)
    assert list(errors) == ["n-gram", "+ semantics", "+ grammar", "+ target"]
    assert errors["+ target"].wer < errors["n-gram"].wer
