"""A document's own terms: rare words that were recognised with confidence somewhere in it."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from semlat.biasing.decision import add_text_log_odds, apply_coefficients, load_decision_model
from semlat.biasing.evidence import Evidence
from semlat.biasing.first_pass import FirstPass
from semlat.biasing.hotwords import Hotwords
from semlat.biasing.spoken_forms import UNIT_PATTERN, normalize_text
from semlat.biasing.vocabulary import load_vocabulary
from semlat.lattice import timed_words

MIN_CONFIDENCE = 0.5

_MIN_TERM_LETTERS = 4


class DocumentTerms:
    """The terms, and each rare word's expected count: the sum of its posteriors."""

    def __init__(self, first_passes: Sequence[FirstPass]) -> None:
        vocabulary = load_vocabulary()
        self._counts: dict[str, float] = defaultdict(float)
        spellings: dict[str, str] = {}
        for first_pass in first_passes:
            for word in timed_words(first_pass.lattice, first_pass.path):
                text = " ".join(normalize_text(word.word))
                self._counts[text] += word.confidence
                is_rare = len(text) >= _MIN_TERM_LETTERS and not vocabulary.is_common_word(text)
                if is_rare and " " not in text and word.confidence >= MIN_CONFIDENCE:
                    spelling = UNIT_PATTERN.findall(word.word)[0]
                    is_ordinary = vocabulary.is_dictionary_word(text)  # it may start a sentence
                    spellings.setdefault(text, spelling.lower() if is_ordinary else spelling)
        self.hotwords = Hotwords(spellings.values())

    def add_features(self, evidence: Evidence) -> Evidence:
        """Add the counts of the old and new words, and the frame model's first-stage log odds.

        Exact matches are dropped, since they are the occurrences that the terms came from.
        """
        evidence = add_text_log_odds(evidence.select(~evidence.candidates.is_exact))
        spans, hotwords, candidates, features = evidence
        begins = spans.phrases.word_begins[candidates.span_ids].tolist()
        ends = spans.phrases.word_ends[candidates.span_ids].tolist()
        old_texts = (" ".join(spans.spoken_words[a:b]) for a, b in zip(begins, ends, strict=True))
        new_texts = (hotwords.spoken_texts[form] for form in candidates.form_ids.tolist())
        new_features = {
            "old_expected_count": np.log1p([self._counts[text] for text in old_texts]),
            "new_expected_count": np.log1p([self._counts[text] for text in new_texts]),
            "frame_log_odds": apply_coefficients(
                load_decision_model("frames").first_stage, features
            ),
        }
        return evidence._replace(features=features | new_features)
