"""Each recogniser's evidence on recordings, under grammars that have or lack what was said."""

import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import soxr
from egs.acceptance.corpus import DIGITS, Utterance, read_utterances
from egs.acceptance.near_misses import is_meaningful, iterate_near_misses
from egs.coffee import corpus as coffee
from egs.common.emissions import PARAKEET, SAMPLE_RATE, WAV2VEC2, EmissionCache, read_audio
from rapidfuzz import fuzz, process

import semlat
from semlat.ctc.emissions import compute_log_probabilities
from semlat.files import open_output
from semlat.frontends.sphinx import SphinxRecogniser
from semlat.grammar.model import Category, Definition, Rule, Spoken
from semlat.lattice import Lattice, Result, n_best
from semlat.lattice.build import NoPathError
from semlat.recognition.calibration import Route
from semlat.recognition.comparison import Comparison
from semlat.recognition.options import GrammarOptions
from semlat.recognition.similarity import ENGLISH_LEXICON
from semlat.recognition.spans import find_spans
from semlat.recognition.sphinx import SphinxCommandRecogniser, create_grammar_search
from semlat.workspaces import WorkspacePool

IN_GRAMMAR = "in grammar"
LIST_SIZE = 5000

_HESITATIONS = {"uh", "um", "ah", "er", "hmm", "mhm"}
_PHONE_ERROR_RATES = (0.0, 0.1, 0.2, 0.25, 0.3)
_HMM_WORD_COUNT = 8
_SEARCHED_ENTRY_COUNT = 25


@dataclass(frozen=True)
class Trial:
    """One recording under one grammar."""

    kind: str
    """`IN_GRAMMAR`, or how the grammar differs from what was said."""
    domain: str
    recording: str
    snr: int | None
    grammar: semlat.Grammar
    comparison: Comparison | None
    """None if the search found no sentence."""
    is_correct: bool
    """Whether the sentence that it found has the meaning that was said."""


@dataclass(frozen=True)
class Corpus:
    data_directory: Path
    work_directory: Path
    part: str

    def read_utterances(self) -> list[Utterance]:
        utterances = read_utterances(self.data_directory, self.work_directory, self.part)
        fluent = [
            replace(x, words=tuple(word for word in x.words if word not in _HESITATIONS))
            for x in utterances
        ]
        return [utterance for utterance in fluent if utterance.words]


Compare = Callable[[semlat.Grammar], Comparison | None]


def build_grammar(*sentences: Sequence[str]) -> semlat.Grammar:
    top = Category("Top", {"said": Spoken()})
    return semlat.Grammar(Definition(Category("Top"), [Rule(top, tuple(x)) for x in sentences]))


def _iterate_sentence_trials(
    utterance: Utterance,
    compare: Compare,
    extra_sentences: Sequence[tuple[str, Sequence[str]]] = (),
) -> Iterator[Trial]:
    """Under a grammar of the transcript, and under one of each near miss."""
    near_misses = iterate_near_misses(utterance.words, utterance.id)
    for kind, words in ((IN_GRAMMAR, utterance.words), *near_misses, *extra_sentences):
        grammar = build_grammar(words)
        yield _build_trial(kind, utterance, grammar, compare(grammar))


def _build_trial(
    kind: str, utterance: Utterance, grammar: semlat.Grammar, comparison: Comparison | None
) -> Trial:
    words = [word.lower() for word in comparison.parse.words] if comparison else []
    is_correct = kind.startswith(IN_GRAMMAR) and words == list(utterance.words)
    return Trial(
        kind, utterance.domain, utterance.id, utterance.snr, grammar, comparison, is_correct
    )


def _pick_other_speech(
    utterance: Utterance, utterances: Sequence[Utterance]
) -> list[tuple[str, Sequence[str]]]:
    """Another transcript of about the same length."""
    others = [
        other.words
        for other in utterances
        if abs(len(other.words) - len(utterance.words)) <= 1
        and set(other.words).isdisjoint(word for word in utterance.words if is_meaningful(word))
    ]
    return [("other speech", random.Random(utterance.id).choice(others))]


def _iterate_order_trials(order: coffee.Order, compare: Compare) -> Iterator[Trial]:
    grammars = {"no speech": coffee.GRAMMAR}
    if order.slots:
        grammars = {
            IN_GRAMMAR: coffee.GRAMMAR,
            "off the menu": coffee.build_off_menu_grammar(order),
            "another request": coffee.build_other_request_grammar(order),
        }
    for kind, grammar in grammars.items():
        comparison = compare(grammar)
        is_correct = bool(
            kind == IN_GRAMMAR and comparison and order.is_understood(comparison.parse.meaning)
        )
        yield Trial(kind, "coffee", order.recording, order.snr, grammar, comparison, is_correct)


def iterate_ctc_trials(corpus: Corpus, model_name: str, step: int = 1) -> Iterator[Trial]:
    """`step` thins the recordings."""
    model = EmissionCache(model_name, corpus.work_directory)
    get_recogniser = cache(
        partial(semlat.CtcRecogniser, speller=model.speller, frame_shift=model.frame_shift)
    )

    def prepare(recording: Utterance | coffee.Order) -> Compare:
        emissions = model.get_emissions(recording.id, recording.load_samples)
        logprobs = compute_log_probabilities(emissions, len(model.speller.tokens))

        def compare(grammar: semlat.Grammar) -> Comparison | None:
            is_reused = isinstance(recording, coffee.Order)
            build = get_recogniser if is_reused else get_recogniser.__wrapped__
            compared = build(grammar).compare(logprobs)
            return compared.comparison if compared else None

        return compare

    all_ids = [
        x.id for x in read_utterances(corpus.data_directory, corpus.work_directory, corpus.part)
    ]
    selected_ids = set(all_ids[::step])
    utterances = [
        utterance for utterance in corpus.read_utterances() if utterance.id in selected_ids
    ]
    for utterance in utterances:
        other_speech = _pick_other_speech(utterance, utterances)
        yield from _iterate_sentence_trials(utterance, prepare(utterance), other_speech)
    for utterance, kind, grammar, list_grammar in _iterate_list_grammars(corpus, utterances):
        yield _build_trial(kind, utterance, list_grammar, prepare(utterance)(grammar))
    orders = coffee.read_orders(corpus.data_directory, corpus.part)[:: step + (step > 1)]
    for order in orders + coffee.read_non_speech(corpus.data_directory, corpus.part):
        yield from _iterate_order_trials(order, prepare(order))


def _iterate_list_grammars(
    corpus: Corpus, utterances: Sequence[Utterance]
) -> Iterator[tuple[Utterance, str, semlat.Grammar, semlat.Grammar]]:
    """Each utterance's first rare word becomes a slot of `LIST_SIZE` words, with it or without.

    To save time only the nearest spellings are searched. Yields that grammar, and the whole list.
    """
    words_directory = corpus.data_directory / "biasing/words"
    common_words = set((words_directory / "common_words_5k.txt").read_text().split())
    rare_words = (words_directory / "all_rare_words.txt").read_text().split()
    distractors = random.Random(0).sample(
        [x for x in rare_words if ENGLISH_LEXICON.is_word(x)], LIST_SIZE
    )
    slots = {}
    for utterance in utterances:
        indices = [i for i, word in enumerate(utterance.words) if word not in common_words]
        if indices and utterance.domain in ("librispeech", "bank"):
            slots[utterance] = indices[0]
    true_words = {utterance.words[index] for utterance, index in slots.items()}
    distractors = [
        word
        for word in distractors
        if not any(word[:-2] in other and other[:-2] in word for other in true_words)
    ]
    slot = Category("Slot")
    top = Category("Top", {"said": Spoken()})
    kinds = {f"{IN_GRAMMAR} list": [*distractors, *sorted(true_words)], "off the list": distractors}
    for kind, entries in kinds.items():
        list_grammar = semlat.Grammar(Definition(slot, [Rule(slot, (x,)) for x in entries]))
        for utterance, index in slots.items():
            words = utterance.words
            nearest = process.extract(
                words[index], entries, scorer=fuzz.ratio, limit=_SEARCHED_ENTRY_COUNT
            )
            rules = [Rule(top, (*words[:index], slot, *words[index + 1 :]))]
            rules += [Rule(slot, (entry,)) for entry, _, _ in nearest]
            yield utterance, kind, semlat.Grammar(Definition(Category("Top"), rules)), list_grammar


def _load_sphinx_lattice(corpus: Corpus, recording: Utterance | coffee.Order) -> Lattice:
    """The general pass, which is kept on disk."""
    path = corpus.work_directory / "pocketsphinx" / f"{recording.id}.slf"
    if not path.exists():
        try:
            _, content = _get_general_pass().decode(recording.load_samples())
        except NoPathError:
            content = b""
        with open_output(path) as stream:
            stream.write(content)
    if not path.stat().st_size:
        return semlat.lattice.from_hypotheses(recording.id, [[]], {"score": [0.0]})
    return next(iter(semlat.read_lattices(path)))


_get_general_pass = cache(SphinxRecogniser)


def iterate_sphinx_trials(corpus: Corpus) -> Iterator[Trial]:
    searches = WorkspacePool(create_grammar_search)
    rescorer = semlat.Rescorer(semantic=False)

    def prepare(recording: Utterance | coffee.Order) -> Compare:
        samples = recording.load_samples()
        lattice = _load_sphinx_lattice(corpus, recording)
        hypothesis = rescorer(lattice)

        def compare(grammar: semlat.Grammar) -> Comparison | None:
            recogniser = SphinxCommandRecogniser(grammar, GrammarOptions(), searches)
            compared = recogniser.compare(samples, lattice, hypothesis)
            return compared[0] if compared else None

        return compare

    utterances = _select_sphinx_utterances(corpus)
    for utterance in utterances:
        other_speech = _pick_other_speech(utterance, utterances)
        yield from _iterate_sentence_trials(utterance, prepare(utterance), other_speech)
    for order in coffee.read_orders(corpus.data_directory, corpus.part)[5::17]:
        yield from _iterate_order_trials(order, prepare(order))


def _select_sphinx_utterances(corpus: Corpus) -> list[Utterance]:
    """Short ones, since decoding is slow. Every synthetic negation is among them."""
    short = [x for x in corpus.read_utterances() if len(x.words) <= 8]
    return [
        utterance
        for index, utterance in enumerate(short)
        if index % (4 if corpus.part == "dev" else 12) == 0
        or (
            utterance.domain == "synthetic"
            and not utterance.snr
            and "negation" in dict(iterate_near_misses(utterance.words, ""))
        )
    ]


def iterate_lattice_trials(corpus: Corpus) -> Iterator[Trial]:
    """Parakeet's and PocketSphinx's lattices, and unscored five-best lists.

    A near miss that a lattice lacks cannot be accepted. So each lattice is also tried under a
    grammar of one of its own wrong paths.
    """
    model = EmissionCache(PARAKEET, corpus.work_directory)
    transcriber = semlat.Transcriber(
        model.speller, semlat.load_lm(), frame_shift=model.frame_shift, beam=10
    )
    rescorer = semlat.Rescorer(semantic=False)
    lattices = [
        *(
            (x, transcriber(model.get_emissions(x.id, x.load_samples)))
            for x in corpus.read_utterances()
        ),
        *((x, _load_sphinx_lattice(corpus, x)) for x in _select_sphinx_utterances(corpus)),
        *_read_nbest_lists(corpus),
    ]
    for utterance, lattice in lattices:
        transcript = rescorer(lattice).lattice

        def compare(
            grammar: semlat.Grammar, lattice: Lattice = lattice, transcript: Lattice = transcript
        ) -> Comparison | None:
            comparisons = semlat.Recogniser(grammar).iterate_comparisons(lattice, transcript)
            return next((comparison for _, comparison in comparisons), None)

        paths = [Result(transcript, path).spoken_words for path in n_best(transcript, 10)]
        wrong_paths = [
            words for words in paths if words and _has_other_meaning(words, utterance.words)
        ]
        samples = random.Random(utterance.id).sample(wrong_paths, min(len(wrong_paths), 1))
        yield from _iterate_sentence_trials(
            utterance, compare, [("wrong path", x) for x in samples]
        )


def _has_other_meaning(words: Sequence[str], reference: Sequence[str]) -> bool:
    return any(
        any(map(is_meaningful, (*span.hypothesis_units, *span.sentence_units)))
        and all(map(ENGLISH_LEXICON.is_word, span.sentence_units))
        and ENGLISH_LEXICON.measure_distance(span.hypothesis_units, span.sentence_units)[0] >= 1
        for span in find_spans(reference, words)
    )


def _read_nbest_lists(corpus: Corpus) -> Iterator[tuple[Utterance, Lattice]]:
    directory = corpus.data_directory / "librispeech/nbest-test-other"
    references = semlat.read_transcripts(directory / "text")
    for lattice in itertools.islice(semlat.read_lattices(directory / "nbest.jsonl"), 0, None, 3):
        speaker = lattice.id.partition("-")[0]
        words = tuple(word.lower() for word in references[lattice.id])
        if len(words) <= 12 and int(speaker) % 2 == (corpus.part == "test"):
            yield Utterance(lattice.id, "five-best", speaker, words, lambda: np.zeros(0)), lattice


def iterate_phoneme_trials(corpus: Corpus) -> Iterator[Trial]:
    """Each transcript through the bundled phoneme channel, at one of five error rates."""
    simulator = semlat.Simulator(seed=int(corpus.part == "test"))
    speakers = itertools.cycle(map(simulator.with_error_rate, _PHONE_ERROR_RATES))
    utterances = [x for x in corpus.read_utterances() if x.snr is None and len(x.words) <= 10]
    channel = simulator.with_error_rate(_PHONE_ERROR_RATES[3]).channel
    for index, (utterance, speaker) in enumerate(zip(utterances, speakers, strict=False)):
        phones = speaker(utterance.words, index=index).heard

        def compare(grammar: semlat.Grammar, phones: Sequence[str] = phones) -> Comparison | None:
            recogniser = semlat.PhonemeRecogniser(grammar, channel, simulator.pronunciations)
            hypothesis = recogniser.find_sentence(phones)
            return hypothesis and recogniser.compare(phones, hypothesis)

        other_speech = _pick_other_speech(utterance, utterances)
        yield from _iterate_sentence_trials(utterance, compare, other_speech)


def iterate_hmm_trials(corpus: Corpus) -> Iterator[Trial]:
    """A model of eight digits by three speakers, on their other recordings and all ten digits.

    A trial joins one to three recordings.
    """
    paths_by_speaker: dict[str, list[Path]] = {}
    for path in sorted((corpus.data_directory / "digits").rglob("*.flac")):
        paths_by_speaker.setdefault(path.stem.split("_")[1], []).append(path)
    speakers = sorted(paths_by_speaker)[corpus.part == "test" :: 2]
    training = [path for speaker in speakers for path in paths_by_speaker[speaker][::2]]
    labelled = [
        semlat.Labelled(path.stem, [DIGITS[int(path.stem[0])]], (read_audio(path), SAMPLE_RATE))
        for path in training
        if int(path.stem[0]) < _HMM_WORD_COUNT
    ]
    model = semlat.learn_hmm(labelled)
    word_loop = semlat.HmmRecogniser(model)
    rng = random.Random(0)
    for index, speaker in zip(range(240), itertools.cycle(speakers)):
        paths = rng.sample(paths_by_speaker[speaker][1::2], 1 + index // 3 % 3)
        words = tuple(DIGITS[int(path.stem[0])] for path in paths)
        samples = np.concatenate([read_audio(path) for path in paths])
        frames = model.compute_frame_scores(
            soxr.resample(samples, SAMPLE_RATE, model.features.sample_rate)
        )
        if not (hypothesis := word_loop.find_sentence(frames)):
            continue
        utterance = Utterance(str(index), "digits", speaker, words, lambda: np.zeros(0))
        changed = list(words)
        position = rng.randrange(len(words))
        changed[position] = rng.choice([x for x in model.words if x != words[position]])
        sentences = {
            IN_GRAMMAR: words,
            "number": changed,
            "deletion": words[:position] + words[position + 1 :],
        }
        if not set(words) <= set(model.words):
            sentences = {"unknown word": [word.word for word in hypothesis.words]}
        for kind, sentence in sentences.items():
            if sentence:
                recogniser = semlat.HmmRecogniser(model, grammar := build_grammar(sentence))
                alignment = recogniser.find_sentence(frames)
                comparison = alignment and recogniser.compare(frames, alignment, hypothesis)
                yield _build_trial(kind, utterance, grammar, comparison)


TRIALS_BY_ROUTE: dict[Route, Callable[[Corpus], Iterator[Trial]]] = {
    "pieces": partial(iterate_ctc_trials, model_name=PARAKEET),
    "characters": partial(iterate_ctc_trials, model_name=WAV2VEC2, step=3),
    "lattice": iterate_lattice_trials,
    "sphinx": iterate_sphinx_trials,
    "hmm": iterate_hmm_trials,
    "phonemes": iterate_phoneme_trials,
}
