"""Training a small-vocabulary recogniser from recordings and their transcripts."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from semlat.arrays import Floats, Ints
from semlat.errors import ErrorHandler, InputError, SemlatError, raise_error
from semlat.frontends.features import FeatureSettings
from semlat.frontends.hmm import (
    PAUSE_UNITS,
    HmmModel,
    build_left_to_right_hmms,
    build_lexicon_layer,
)
from semlat.lattice.symbols import is_filler, normalize_word
from semlat.learning.hmm.augmentation import AugmentedCopy, augment_recording
from semlat.learning.hmm.labelled import Labelled
from semlat.learning.hmm.reestimation import (
    Corpus,
    Counts,
    adapt_model,
    compute_mean_and_covariance,
    reestimate_model,
)

Lexicon = Callable[[str], Sequence[Sequence[str]]]
"""A word's pronunciations, as `Pronunciations` gives them."""

DEFAULT_MODELS_PER_WORD = 2

_ITERATIONS = 5
_ITERATIONS_ON_SENTENCES = 15
"""From a flat start, alignments of multi-word transcripts need more iterations to converge."""
_STATES_PER_PHONE = 3
_STATES_PER_FRAME = 0.9
_MIN_STATES = 4
_MAX_STATES = 50
_LENGTH_SPREAD = 0.25
"""A word's models differ from the median length by up to this fraction, to break symmetry."""
_RECORDINGS_PER_MODEL = 10
_PAUSE_DECIBELS = (-80.0, -40.0, -30.0)
"""In a flat start, each pause vector takes the frames below its level, and words the rest."""
_SPEECH_AS_PAUSE = -6.0
_PAUSE_AS_OTHER = -2.0
_MAX_WORDS_IN_ERROR = 20


class _AugmentedRecording(NamedTuple):
    source: Labelled
    seconds: float
    copies: list[AugmentedCopy]


def learn_hmm(
    recordings: Iterable[Labelled],
    *,
    vocabulary: Iterable[str] = (),
    lexicon: Lexicon | None = None,
    features: FeatureSettings | None = None,
    models_a_word: int | None = None,
    iterations: int | None = None,
    start: HmmModel | None = None,
    on_error: ErrorHandler = raise_error,
) -> HmmModel:
    """Train a model of the transcripts' words by maximum likelihood.

    Give at most one of `lexicon`, `models_a_word` and `start`.

    Args:
        recordings: The training data.
        vocabulary: More words. Each needs recordings of itself, or of all its phones.
        lexicon: Returns a word's pronunciations. With it, the HMMs model phones and not words.
        features: The feature settings; by default those of `start`, or the default ones.
        models_a_word: The maximum number of HMMs per word.
        iterations: The number of Baum-Welch iterations.
        start: A model to adapt.
        on_error: Called for each recording that is unreadable, silent or too short.

    Raises:
        SemlatError: If there are no words, a word has no training data, or the options conflict.
    """
    differences = start and features and "; ".join(start.features.describe_differences(features))
    if differences:
        raise SemlatError(f"the model was trained with other feature settings: {differences}")
    if sum(option is not None for option in (start, lexicon, models_a_word)) > 1:
        raise SemlatError(
            "give only one of a model to adapt, a lexicon and a number of models a word"
        )
    features = start.features if start else features or FeatureSettings()
    labelled = [
        recording._replace(words=_normalize_transcript(recording.words)) for recording in recordings
    ]
    with_audio = [recording for recording in labelled if recording.audio is not None]
    augmented = list(_augment_recordings(with_audio, features, on_error))
    transcribed_words = {word for recording in labelled for word in recording.words}
    words = sorted(transcribed_words.union(_normalize_transcript(vocabulary)))
    if not words:
        raise SemlatError("the transcripts have no words")
    if start:
        _raise_if_any(set(words) - set(start.words), "the model that is adapted lacks")
    model = start or _build_initial_model(
        augmented, words, lexicon, features, models_a_word or DEFAULT_MODELS_PER_WORD
    )

    corpus = _group_by_transcript(augmented, model, on_error)
    if iterations is None:
        has_sentences = not start and any(len(words) > 1 for words in corpus)
        iterations = _ITERATIONS_ON_SENTENCES if has_sentences else _ITERATIONS
    if not start:
        _raise_if_any(_find_untrained_words(model, corpus), "there are no usable recordings of")
        return _train_from_flat_start(model, corpus, iterations)
    if not corpus:
        raise SemlatError("none of the recordings can be used")
    for _ in range(iterations):
        model = adapt_model(start, Counts(model, corpus))
    return model


def _train_from_flat_start(model: HmmModel, corpus: Corpus, iterations: int) -> HmmModel:
    centre, covariance = compute_mean_and_covariance(corpus)
    model = reestimate_model(
        replace(model, centre=centre), Counts(model, corpus, _score_by_loudness), covariance
    )
    for _ in range(iterations):
        model = reestimate_model(model, Counts(model, corpus), covariance)
    return model


def _normalize_transcript(words: Iterable[str]) -> list[str]:
    return [normalize_word(word) for word in words if not is_filler(word)]


def _raise_if_any(words: Iterable[str], cause: str) -> None:
    if sorted_words := sorted(words):
        omitted_count = len(sorted_words) - _MAX_WORDS_IN_ERROR
        suffix = f", and {omitted_count} more" if omitted_count > 0 else ""
        raise SemlatError(f"{cause} {', '.join(sorted_words[:_MAX_WORDS_IN_ERROR])}{suffix}")


def _augment_recordings(
    recordings: Iterable[Labelled], features: FeatureSettings, on_error: ErrorHandler
) -> Iterable[_AugmentedRecording]:
    rng = np.random.default_rng(0)
    for recording in recordings:
        try:
            samples = recording.read_samples(features.sample_rate)
            if recording.words and len(samples) > 1 and not np.ptp(samples):
                raise InputError("the recording is silent")
        except InputError as error:
            on_error(recording.locate_error(error))
        else:
            seconds = len(samples) / features.sample_rate
            yield _AugmentedRecording(
                recording, seconds, list(augment_recording(samples, features, rng))
            )


def _group_by_transcript(
    augmented: Iterable[_AugmentedRecording], model: HmmModel, on_error: ErrorHandler
) -> Corpus:
    corpus: dict[tuple[int, ...], list[AugmentedCopy]] = defaultdict(list)
    min_frames = model.word_hmms.layer.compute_min_lengths()
    shift = model.features.frame_shift
    for source, seconds, copies in augmented:
        words = [model.word_ids[word] for word in source.words]
        if (frames := min_frames[words].sum()) * shift <= seconds:
            corpus[tuple(words)] += [copy for copy in copies if len(copy.frames) >= frames]
        else:
            cause = f"{seconds:.2f} s is too short for its transcript, which takes at least"
            on_error(source.locate_error(InputError(f"{cause} {frames * shift:.2f} s")))
    return corpus


def _build_initial_model(
    augmented: Sequence[_AugmentedRecording],
    words: Sequence[str],
    lexicon: Lexicon | None,
    features: FeatureSettings,
    models_per_word: int,
) -> HmmModel:
    pronunciations: Mapping[str, Sequence[Sequence[str]]]
    if lexicon:
        pronunciations = {word: lexicon(word) for word in words}
        _raise_if_any(
            (word for word in words if not pronunciations[word]), "the lexicon has no phones for"
        )
        states = {
            unit: _STATES_PER_PHONE
            for alternatives in pronunciations.values()
            for unit_names in alternatives
            for unit in unit_names
        }
    else:
        lengths = _choose_state_counts(augmented, words, models_per_word)
        pronunciations = {
            word: [[f"{word} {index}"] for index in range(len(lengths[word]))] for word in words
        }
        states = {
            f"{word} {index}": state_count
            for word in words
            for index, state_count in enumerate(lengths[word])
        }
    ids = {unit: id for id, unit in enumerate(states)}
    pause_count = len(PAUSE_UNITS)
    return HmmModel(
        features,
        words,
        list(states),
        build_lexicon_layer(
            [
                [[ids[unit] for unit in unit_names] for unit_names in pronunciations[word]]
                for word in words
            ]
        ),
        build_left_to_right_hmms(list(states.values()), pause_count),
        np.full(pause_count + 1, -np.log(pause_count + 1)),
        np.zeros(features.width),
        np.zeros((features.width, features.elements)),
        np.zeros((pause_count + sum(states.values()), features.elements)),
    )


def _choose_state_counts(
    augmented: Sequence[_AugmentedRecording], words: Sequence[str], max_models: int
) -> dict[str, list[int]]:
    """Give each word about one state per frame; a recording is divided by letter counts."""
    durations: dict[str, list[float]] = {word: [] for word in words}
    for recording in augmented:
        frames = np.mean([(copy.loudness > _PAUSE_DECIBELS[-1]).sum() for copy in recording.copies])
        letters = sum(len(word) + 2 for word in recording.source.words)
        for word in recording.source.words:
            durations[word].append(float(frames) * (len(word) + 2) / letters)
    lengths = {}
    for word, word_durations in durations.items():
        models = max(min(len(word_durations) // _RECORDINGS_PER_MODEL, max_models), 1)
        factors = 1 + np.linspace(-_LENGTH_SPREAD, _LENGTH_SPREAD, models)
        states = np.rint(_STATES_PER_FRAME * np.median(word_durations or [0.0]) * factors)
        lengths[word] = states.clip(_MIN_STATES, _MAX_STATES).astype(int).tolist()
    return lengths


def _find_untrained_words(model: HmmModel, corpus: Corpus) -> Iterable[str]:
    """Return the words that have a unit which occurs in no transcript."""
    lexicon = model.lexicon
    transcribed_words = [word for words in corpus for word in words]
    word = lexicon.owner[lexicon.lhs]
    is_untrained = ~np.isin(lexicon.terminal, lexicon.terminal[np.isin(word, transcribed_words)])
    return {model.words[word_id] for word_id in word[is_untrained]}


def _score_by_loudness(copy: AugmentedCopy, vectors: Ints) -> Floats:
    """Score frames for a flat start, where loudness alone tells speech from each kind of pause."""
    kind = np.digitize(copy.loudness[:, None], _PAUSE_DECIBELS)
    speech = len(PAUSE_UNITS)
    penalty = np.where(kind == speech, _SPEECH_AS_PAUSE, _PAUSE_AS_OTHER)
    return np.where(kind == np.minimum(vectors, speech), 0.0, penalty)
