"""The hotwords file of sherpa-onnx: a phrase and its boost for each token, on each line."""

from semlat.biasing.bonuses import compute_form_bonuses
from semlat.biasing.hotwords import Hotwords, warn_of_unmatchable_terms
from semlat.errors import InputError
from semlat.files import PathLike, open_output
from semlat.tokens.lexicon import Speller

_MIN_BOOST = 0.01
"""sherpa-onnx reads a boost of 0 as its default boost."""


def write_sherpa_hotwords(hotwords: Hotwords, speller: Speller, path: PathLike) -> int:
    """Write each spoken and written form that the model can spell, in the model's own case.

    A form's boost is its bonus divided by its number of tokens.

    Returns:
        The number of lines.

    Raises:
        InputError: If the tokens spell no term.
    """
    bonuses = compute_form_bonuses(hotwords)
    boosts: dict[str, float] = {}
    missing_terms = dict(enumerate(hotwords.terms))
    for spoken_text, written_text, term_id in zip(
        hotwords.spoken_texts, hotwords.written_texts, hotwords.term_ids.tolist(), strict=True
    ):
        for text in (written_text, spoken_text):
            if spelling := _spell_phrase(text, speller):
                phrase, token_count = spelling
                boosts.setdefault(phrase, max(bonuses[spoken_text] / token_count, _MIN_BOOST))
                missing_terms.pop(term_id, None)
    if not boosts:
        raise InputError("the model's tokens spell none of the hotwords")
    warn_of_unmatchable_terms([term.text for term in missing_terms.values()])
    with open_output(path) as stream:
        stream.writelines(f"{phrase} :{boost:.2f}\n".encode() for phrase, boost in boosts.items())
    return len(boosts)


def _spell_phrase(text: str, speller: Speller) -> tuple[str, int] | None:
    """Return `text` as the model writes it, with its token count; None if it cannot."""
    encodings = [speller.list_encodings(word) for word in text.split()]
    if not all(encodings):
        return None
    pieces = []
    for encoding in encodings:
        for token in (speller.entries[token_id] for token_id in encoding[0]):
            pieces.append(b" " * token.starts_word + token.text + b" " * token.ends_word)
        pieces.append(b" ")
    words = b"".join(pieces).decode(errors="replace").split()
    if any(word.startswith((":", "#", "@")) for word in words):  # these start other fields
        return None
    return " ".join(words), sum(len(encoding[0]) for encoding in encodings)
