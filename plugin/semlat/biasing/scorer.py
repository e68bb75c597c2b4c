"""The knowledge source for hotwords."""

import copy
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from semlat.biasing.decision import add_text_log_odds, load_decision_model
from semlat.biasing.document_terms import DocumentTerms
from semlat.biasing.evidence import Evidence, collect_frame_evidence
from semlat.biasing.first_pass import FirstPass
from semlat.biasing.frame_evidence import TokenInventory
from semlat.biasing.hotwords import Hotwords, warn_of_unmatchable_terms
from semlat.biasing.lattice_evidence import split_by_evidence
from semlat.biasing.replacements import Replacement, choose_replacements
from semlat.biasing.term_extraction import extract_terms, find_stylistic_changes
from semlat.biasing.term_lists import TermSource, resolve_hotwords
from semlat.lattice import Lattice
from semlat.lattice.core import HOTWORD, REPLACEMENTS, Emissions
from semlat.tokens.lexicon import Speller

_Proposals = Iterator[tuple[int, Replacement]]
"""Replacements, each with the index of its utterance in the document."""


class Correction(NamedTuple):
    """A lattice with its `hotword` column, and the changes to its best path, in word order.

    The lattice's metadata has the same changes as JSON objects, under `REPLACEMENTS`.
    """

    lattice: Lattice
    replacements: tuple[Replacement, ...]


class HotwordScorer:
    """An arc scorer that adds hotwords to lattices where they probably correct an error.

    It compares terms with each lattice's best path, so it should follow the other arc scorers.
    Threads can share one instance, and it can be pickled.

    Args:
        hotwords: One list for all utterances, or lists by utterance id or recording.
        context: Text such as slides or an agenda, from which further terms are extracted.
        speller: The CTC model's tokens. It is required if emissions are passed.
        use_document_terms: Let rare words that were recognised with confidence correct their
            other occurrences. This applies only to utterances with emissions.
    """

    def __init__(
        self,
        hotwords: Hotwords | Mapping[str, Hotwords] | None = None,
        *,
        context: str = "",
        speller: Speller | None = None,
        use_document_terms: bool = True,
    ) -> None:
        self.hotwords = hotwords
        self.context_terms = Hotwords(extract_terms(context)) if context.strip() else None
        self._inventory = TokenInventory(speller) if speller else None
        self._use_document_terms = use_document_terms

    def with_speller(self, speller: Speller) -> "HotwordScorer":
        """Return a copy that takes the emissions of the model whose tokens are `speller`."""
        scorer = copy.copy(self)
        scorer._inventory = TokenInventory(speller)
        return scorer

    def score_arcs(self, document: Sequence[Lattice]) -> list[Lattice]:
        """Return the lattices of `correct_document`, from text evidence alone."""
        return [correction.lattice for correction in self.correct_document(document)]

    def correct_document(
        self, document: Sequence[Lattice], emissions: Mapping[str, Emissions] | None = None
    ) -> list[Correction]:
        """Return one correction for each lattice of `document`, which may be empty.

        Args:
            emissions: By lattice id. A lattice without an entry is judged on its text.

        Raises:
            ValueError: If there are emissions but no speller, or their lattice has no times.
        """
        emissions = emissions or {}
        if self.hotwords is None and self.context_terms is None and len(document) < 2:
            return [Correction(lattice, ()) for lattice in document]
        first_passes = [FirstPass(lattice) for lattice in document]
        chosen: list[list[Replacement]] = [[] for _ in document]
        used_words: list[set[int]] = [set() for _ in document]
        for index, replacement in self._propose_replacements(first_passes, emissions):
            if used_words[index].isdisjoint(replacement.word_range):
                used_words[index].update(replacement.word_range)
                if replacement.new_words != replacement.old_words:
                    chosen[index].append(first_passes[index].add_times(replacement))
        corrections = []
        for first_pass, replacements in zip(first_passes, chosen, strict=True):
            replacements.sort(key=lambda replacement: replacement.word_index)
            lattice = first_pass.add_arcs(replacements)
            applied = tuple(replacements) if lattice.weights[HOTWORD] > 0 else ()
            metadata = {**lattice.metadata, REPLACEMENTS: [x.to_json() for x in applied]}
            corrections.append(Correction(lattice.with_fields(metadata=metadata), applied))
        return corrections

    def get_list(self, *ids: str) -> Hotwords | None:
        """Return the list for all utterances, or that of the first of `ids` that has one."""
        if isinstance(lists := self.hotwords, Mapping):
            return next((lists[id] for id in ids if id in lists), None)
        return lists

    def find_unmatchable_terms(self) -> list[str]:
        """Return the listed terms with no spoken form, or none that the speller's tokens spell."""
        terms: list[str] = []
        for hotwords in self._get_lists():
            terms += hotwords.unmatchable_terms
            if self._inventory:
                forms = zip(hotwords.term_ids.tolist(), hotwords.spoken_texts, strict=True)
                spelt = {term_id for term_id, text in forms if self._inventory.can_spell(text)}
                terms += [hotwords.terms[x].text for x in sorted(set(hotwords.term_ids) - spelt)]
        return list(dict.fromkeys(terms))

    def finish(self) -> None:
        """Warn of the terms that can never match."""
        warn_of_unmatchable_terms(self.find_unmatchable_terms())

    def _get_lists(self) -> Iterable[Hotwords]:
        if isinstance(self.hotwords, Mapping):
            return dict.fromkeys(self.hotwords.values())
        return [self.hotwords] if self.hotwords else []

    def _propose_replacements(
        self, first_passes: Sequence[FirstPass], emissions: Mapping[str, Emissions]
    ) -> _Proposals:
        """Yield the proposals of the list, the context and the document, in that precedence."""
        groups: dict[Hotwords, dict[int, FirstPass]] = defaultdict(dict)
        for index, first_pass in enumerate(first_passes):
            if hotwords := self.get_list(first_pass.lattice.id, first_pass.lattice.recording):
                groups[hotwords][index] = first_pass
        for hotwords, group in groups.items():
            yield from self._apply_list(hotwords, group, emissions, "list")
        if self.context_terms:
            group = dict(enumerate(first_passes))
            yield from self._apply_list(self.context_terms, group, emissions, "context")
        if self._use_document_terms and emissions and len(first_passes) > 1:
            terms = DocumentTerms(first_passes)
            for index, first_pass in enumerate(first_passes):
                if terms.hotwords and first_pass.lattice.id in emissions:
                    evidence = self._collect_evidence(first_pass, terms.hotwords, emissions)
                    yield from _decide(
                        terms.add_features(evidence), [index], "document", "document"
                    )

    def _apply_list(
        self,
        hotwords: Hotwords,
        group: Mapping[int, FirstPass],
        emissions: Mapping[str, Emissions],
        source: str,
    ) -> _Proposals:
        text_only = {}
        for index, first_pass in group.items():
            if first_pass.lattice.id in emissions:
                evidence = add_text_log_odds(
                    self._collect_evidence(first_pass, hotwords, emissions)
                )
                yield from _decide(evidence, [index], "frames", source)
            else:
                text_only[index] = first_pass
        if text_only:
            for kind, evidence in split_by_evidence(list(text_only.values()), hotwords):
                yield from _decide(evidence, list(text_only), kind, source)

    def _collect_evidence(
        self, first_pass: FirstPass, hotwords: Hotwords, emissions: Mapping[str, Emissions]
    ) -> Evidence:
        if self._inventory is None:
            raise ValueError("emissions need the model's tokens: pass speller= to HotwordScorer")
        frames = emissions[first_pass.lattice.id]
        word_frames = first_pass.locate_frames(frames)
        return collect_frame_evidence(
            first_pass.words, hotwords, self._inventory, frames.scores, word_frames
        )


HotwordSource = TermSource | Mapping[str, TermSource] | HotwordScorer


def resolve_hotword_scorer(hotwords: HotwordSource) -> HotwordScorer:
    """Return the scorer for a list's path, its terms, a compiled list, or such lists by id.

    Raises:
        InputError: If the file is missing or malformed.
        TypeError: If `hotwords` or one of its entries has another type.
    """
    if isinstance(hotwords, HotwordScorer):
        return hotwords
    if not isinstance(hotwords, Mapping):
        return HotwordScorer(resolve_hotwords(hotwords))
    return HotwordScorer({id: resolve_hotwords(source) for id, source in hotwords.items()})


def _decide(evidence: Evidence, indices: Sequence[int], kind: str, source: str) -> _Proposals:
    """Apply the model for `kind`. `indices` maps the evidence's utterances to the document's."""
    model = load_decision_model(kind)
    log_boosts = evidence.hotwords.log_boosts[evidence.candidates.form_ids]
    log_odds = model.compute_log_odds(evidence) + log_boosts
    if source == "context":
        log_odds[find_stylistic_changes(evidence)] = -math.inf
    thresholds = model.compute_thresholds(evidence)
    for index, replacement in choose_replacements(evidence, log_odds, thresholds, source):
        yield indices[index], replacement
