"""Each feature through the Python API. A builder loads models; its job processes a directory."""

import itertools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import semlat

Job = Callable[[Path], object]


def read_lines(path: Path) -> list[str]:
    return path.read_text().splitlines()


def get_texts(results: Iterable[semlat.Result]) -> list[str]:
    return [result.text for result in results]


def load_coffee_grammar() -> semlat.Grammar:
    return semlat.load_grammar("small/coffee.fcfg")


def load_commandtalk_grammar() -> semlat.Grammar:
    return semlat.load_grammar("small/commandtalk.cfg", encoding="latin-1")


def build_rescore_job(name: str = "lattices", **options: Any) -> Job:
    rescorer = semlat.Rescorer(**options)

    def run_job(directory: Path) -> list[str]:
        is_prose = name in ("lattices", "few")
        documents = semlat.read_documents(directory / "utt2doc") if is_prose else None
        return get_texts(rescorer.rescore(semlat.read_lattices(directory / name), documents))

    return run_job


def build_neural_job() -> Job:
    from semlat.lm.neural import NeuralScorer

    return build_rescore_job("few", sources=[NeuralScorer("distilbert/distilgpt2")])


def build_write_job(format: str, n: int = 20) -> Job:
    def run_job(directory: Path) -> int:
        lattices = semlat.read_lattices(
            directory / "lat.ark", words=directory / "lat.ark.words.txt"
        )
        return semlat.write_lattices(lattices, directory / "out/written.x", format, n=n)

    return run_job


def build_tune_job() -> Job:
    rescorer = semlat.Rescorer()
    return lambda directory: semlat.tune(
        rescorer,
        semlat.read_lattices(directory / "lattices"),
        semlat.read_transcripts(directory / "text"),
        semlat.read_documents(directory / "utt2doc"),
    )


def build_report_job() -> Job:
    explainer = semlat.Explainer()

    def run_job(directory: Path) -> object:
        lattices = semlat.read_lattices(directory / "lattices")
        document_by_id = semlat.read_documents(directory / "utt2doc")
        documents = itertools.groupby(lattices, lambda lattice: document_by_id[lattice.id])
        explanations = (
            explanation for _, group in documents for explanation in explainer.explain(group)
        )
        return semlat.write_report(
            explanations, directory / "out/x.html", semlat.read_transcripts(directory / "text")
        )

    return run_job


def build_score_job() -> Job:
    return lambda directory: semlat.count_errors(
        semlat.read_transcripts(directory / "text"),
        semlat.read_transcripts(directory / "decoder.hyp"),
    )


def build_parse_job() -> Job:
    parser = semlat.Parser(load_commandtalk_grammar())
    return lambda directory: [
        (parses.count, parses.inside, parses.best and parses.best.as_dict())
        for parses in map(parser.parse, read_lines(directory / "commands.txt"))
    ]


def build_sample_job() -> Job:
    language = semlat.Language(load_coffee_grammar())
    return lambda directory: [
        *itertools.islice(language.sample_sentences(), len(read_lines(directory / "commands.txt")))
    ]


def build_train_job() -> Job:
    grammar = load_coffee_grammar()
    return lambda directory: semlat.train(grammar, read_lines(directory / "orders.txt"))


def build_learn_job() -> Job:
    return lambda directory: semlat.learn(
        example
        for path in sorted(directory.glob("examples/*"))
        for example in semlat.read_examples(path)
    ).save(directory / "out/learned.fcfg")


def build_compile_job() -> Job:
    return lambda directory: semlat.compile_grammar(
        semlat.load_grammar(directory / "names.txt"), directory / "lang", directory / "out/HLG.pt"
    )


def build_simulate_job() -> Job:
    simulator = semlat.Simulator()
    return lambda directory: [
        utterance.lattice for utterance in simulator.simulate(read_lines(directory / "prose.txt"))
    ]


def build_channel_job() -> Job:
    return lambda directory: semlat.learn_channel(
        semlat.read_transcripts(directory / "orders/text"),
        semlat.read_transcripts(directory / "orders/phonemes"),
    )


def build_recognise_job(search: Any) -> Job:
    recogniser = semlat.PhonemeRecogniser(load_coffee_grammar(), search=search)
    return lambda directory: get_texts(
        map(recogniser, semlat.read_transcripts(directory / "orders/phonemes").values())
    )


def build_assess_job() -> Job:
    grammar = load_coffee_grammar()
    simulator = semlat.Simulator()
    return lambda directory: semlat.assess_grammar(
        grammar, [0.2], len(read_lines(directory / "orders.txt")), simulator
    )


def build_decode_job(name: str, model: str = "pocketsphinx", **options: Any) -> Job:
    decoder = semlat.Decoder(
        semlat.Speller.read("small/tokens.txt") if "scores" in name else model, **options
    )
    return lambda directory: get_texts(decoder.decode(directory / name))


JOBS: dict[str, Callable[[], Job]] = {
    "ngram": lambda: build_rescore_job(semantic=False),
    "meaning": build_rescore_job,
    "lists": lambda: build_rescore_job("lists/nbest.jsonl"),
    "related": lambda: build_rescore_job(sources=[semlat.RelatednessScorer()]),
    "activity": lambda: build_rescore_job(sources=[semlat.ActivityScorer()]),
    "activity-search": lambda: build_rescore_job(sources=[semlat.ActivityScorer(search="two-way")]),
    "neural": build_neural_job,
    "grammar": lambda: build_rescore_job("orders", semantic=False, grammar=load_coffee_grammar()),
    "target": lambda: build_rescore_job(
        "orders", semantic=False, grammar=load_coffee_grammar().with_target("Order[size=large]")
    ),
    "soft": lambda: build_rescore_job(
        semantic=False, grammar=semlat.Recogniser(load_coffee_grammar(), soft=True)
    ),
    "nbest": lambda: build_write_job("nbest"),
    "confidence": lambda: build_write_job("jsonl"),
    "to-kaldi": lambda: build_write_job("kaldi"),
    "to-kaldi-text": lambda: build_write_job("kaldi-text"),
    "to-slf": lambda: build_write_job("slf"),
    "to-openfst": lambda: build_write_job("openfst"),
    "to-k2": lambda: build_write_job("k2"),
    "tune": build_tune_job,
    "report": build_report_job,
    "score": build_score_job,
    "parse": build_parse_job,
    "sample": build_sample_job,
    "train": build_train_job,
    "learn": build_learn_job,
    "compile": build_compile_job,
    "simulate": build_simulate_job,
    "channel": build_channel_job,
    "recognise": lambda: build_recognise_job("auto"),
    "delve": lambda: build_recognise_job("delve"),
    "assess": build_assess_job,
    "open-scores": lambda: build_decode_job("prose-scores"),
    "order-scores": lambda: build_decode_job("order-scores", grammar=load_coffee_grammar()),
    "learn-hmm": lambda: (
        lambda directory: semlat.learn_hmm(semlat.read_labelled(directory / "digits"))
    ),
    "hmm": lambda: build_decode_job("digits", "large/digits.npz"),
    "open-audio": lambda: build_decode_job("prose-audio"),
    "order-audio": lambda: build_decode_job("order-audio", grammar=load_coffee_grammar()),
}
