"""Sentences that differ from a transcript in one meaningful word, so must be rejected."""

import random
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

import semlat
from semlat.grammar.builtins import SMALL_NUMBERS, TENS
from semlat.grammar.contradictions import count_negations, load_antonyms, split_words
from semlat.recognition.features import MINOR_WORDS
from semlat.recognition.similarity import ENGLISH_LEXICON

NEAR_MISS_KINDS = ("deletion", "negation", "opposite", "number", "name")
"""The kinds that the headline figure counts. Sound-alikes are harder, and are reported apart."""

_FUNCTION_WORDS = MINOR_WORDS | split_words(
    "i you he she it we they me my your his her its our their him them is are was were be been am "
    "do does did have has had to for at by with as that this so but or oh well i'd i'm it's "
    "would like okay"
)
_NUMBERS = (*SMALL_NUMBERS, *TENS)
_CONFUSABLE_NUMBERS = dict(zip(SMALL_NUMBERS[13:], TENS[1:], strict=True))
_CONFUSABLE_NUMBERS |= {tens: teen for teen, tens in _CONFUSABLE_NUMBERS.items()}
_NAMES = split_words(
    "james john robert michael david mary patricia jennifer linda elizabeth harry joan dan ann "
    "smith johnson williams brown jones garcia miller davis rodriguez wilson baker barker"
)
_COMMON_WORD_COUNT = 8000


def iterate_near_misses(words: Sequence[str], seed: str) -> Iterator[tuple[str, list[str]]]:
    """Yield a kind and a sentence, for each kind that applies to `words`."""
    rng = random.Random(seed)
    meaningful = [index for index, word in enumerate(words) if word not in _FUNCTION_WORDS]
    antonyms = load_antonyms()
    replacements: dict[str, Callable[[str], list[str]]] = {
        "deletion": lambda word: [] if count_negations([word]) else [""],
        "negation": lambda word: [""] * count_negations([word]),
        "opposite": lambda word: sorted(filter(_is_common, antonyms.get(word, ()))),
        "number": lambda word: _list_other_numbers(word, rng),
        "name": lambda word: sorted(_NAMES - {word}) if word in _NAMES else [],
        "sound-alike": _list_sound_alikes,
    }
    for kind, list_replacements in replacements.items():
        for index in rng.sample(meaningful, len(meaningful)):
            if choices := list_replacements(words[index]):
                sentence = [*words[:index], *rng.choice(choices).split(), *words[index + 1 :]]
                if sentence:
                    yield kind, sentence
                break


def is_meaningful(word: str) -> bool:
    return word not in _FUNCTION_WORDS


def _list_other_numbers(word: str, rng: random.Random) -> list[str]:
    if word not in _NUMBERS:
        return []
    if word in _CONFUSABLE_NUMBERS and rng.random() < 0.5:
        return [_CONFUSABLE_NUMBERS[word]]
    return [number for number in _NUMBERS if number != word]


def _is_common(word: str) -> bool:
    return word in _load_common_words()


@cache
def _load_common_words() -> dict[str, str]:
    """Each common word's first pronunciation, with one character for each phone."""
    unigrams = semlat.load_lm().compute_unigram_probabilities()
    words = sorted(unigrams, key=unigrams.__getitem__, reverse=True)[:_COMMON_WORD_COUNT]
    return {word: _encode_phones(word) for word in words if word.isalpha()}


def _encode_phones(word: str) -> str:
    phones = next(iter(ENGLISH_LEXICON.pronounce([word])), ())
    return "".join(chr(int(phone, 36)) for phone in phones)


@cache
def _list_sound_alikes(word: str) -> list[str]:
    """Common words that are one or two phones away, and are not forms of `word`."""
    phones = _encode_phones(word)
    max_edits = 1 + (len(phones) > 4)
    matches = process.extract(
        phones, _load_common_words(), scorer=Levenshtein.distance, limit=8, score_cutoff=max_edits
    )
    return [
        other
        for _, _, other in matches
        if other[:4] != word[:4]
        and not (other.startswith(word) or word.startswith(other))
        and not ENGLISH_LEXICON.is_homophone([word], [other])
    ]
