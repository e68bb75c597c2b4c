"""Learning a channel from transcripts and a phone recogniser's output for the same speech."""

import logging
from collections.abc import Mapping, Sequence

import kaldialign
import numpy as np

from semlat.arrays import compute_row_splits
from semlat.errors import SemlatError
from semlat.phonetics.alignment import Strings, align_strings
from semlat.phonetics.channel import Channel, Phones, build_case_map, compute_phone_error_rate
from semlat.phonetics.pronunciations import Pronunciation, Pronunciations, load_pronunciations
from semlat.simulation.text import verbalize_text

_MIN_PHONES_PER_ROW = 100

logger = logging.getLogger(__name__)


def learn_channel(
    transcripts: Mapping[str, str | Sequence[str]],
    heard: Mapping[str, Phones],
    pronunciations: Pronunciations | None = None,
) -> Channel:
    """Estimate the channel from the reference phones to the recognised ones.

    Each word takes the pronunciation nearest to the recognised phones, so that an accent does not
    count as error. Unpaired and unpronounceable utterances are skipped with a warning.

    Args:
        transcripts: The reference text or words, by utterance id.
        heard: The recognised phones, by utterance id.
        pronunciations: By default, PocketSphinx's dictionary.

    Raises:
        SemlatError: If no utterance is usable, or the two phone sets are disjoint.
    """
    lexicon = pronunciations or load_pronunciations()
    case_map = build_case_map(sorted(lexicon.phones))
    if not (ids := [id for id in transcripts if id in heard]):
        raise SemlatError("the transcripts and the phoneme strings have no utterance id in common")
    examples = []
    for id in ids:
        text = transcripts[id] if isinstance(transcripts[id], str) else " ".join(transcripts[id])
        word_pronunciations = [lexicon(word) for word in verbalize_text(str(text), lexicon.listed)]
        if word_pronunciations and all(word_pronunciations):
            examples.append(
                (word_pronunciations, [case_map.get(phone, phone) for phone in heard[id]])
            )
    if skipped_count := len(transcripts.keys() | heard.keys()) - len(examples):
        logger.warning("left out %d utterances that are unpaired or unpronounceable", skipped_count)

    initial_pairs = [
        ([phone for alternatives in word_pronunciations for phone in alternatives[0]], phones)
        for word_pronunciations, phones in examples
    ]
    initial_channel = Channel.learn(initial_pairs, lexicon.phones)
    pairs = [
        (_select_pronunciations(word_pronunciations, phones, initial_channel), phones)
        for word_pronunciations, phones in examples
    ]
    channel = Channel.learn(pairs, lexicon.phones)
    phone_count = sum(len(reference) for reference, _ in pairs)
    logger.info(
        "%d phonemes, %.1f%% of them misheard", phone_count, 100 * compute_phone_error_rate(pairs)
    )
    if phone_count < _MIN_PHONES_PER_ROW * len(channel.phones):
        logger.warning("that is too few to show the confusions of %d phones", len(channel.phones))
    return channel


def _select_pronunciations(
    word_pronunciations: list[list[Pronunciation]], observed_phones: Phones, channel: Channel
) -> list[str]:
    """Concatenate each word's pronunciation that is nearest to its span of `observed_phones`."""
    default_phones = [phone for alternatives in word_pronunciations for phone in alternatives[0]]
    source = Strings.from_sequences([default_phones], channel.phone_ids)
    target = Strings.from_sequences([observed_phones], channel.phone_ids)
    origin = np.maximum.accumulate(align_strings(source, target, channel.table).clip(0))
    bounds = np.searchsorted(
        origin, compute_row_splits([len(alternatives[0]) for alternatives in word_pronunciations])
    ).tolist()
    reference: list[str] = []
    for alternatives, begin, end in zip(word_pronunciations, bounds, bounds[1:], strict=False):
        edits = [
            kaldialign.edit_distance(pronunciation, observed_phones[begin:end])["total"]
            for pronunciation in alternatives
        ]
        reference += alternatives[edits.index(min(edits))]
    return reference
