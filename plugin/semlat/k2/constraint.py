"""Applying a hard or soft grammar to a batch: k2 intersects, and the core judges the best paths."""

import functools
import itertools
import logging
import math
import re
from collections.abc import Mapping, Sequence

import k2
import torch
from scipy.special import logit

from semlat.formats.k2_arrays import FINAL_LABEL
from semlat.formats.symbol_tables import SymbolTable
from semlat.grammar.automaton import Automaton
from semlat.grammar.determinization import determinize_automaton
from semlat.k2.arc_operations import (
    compute_beam_mask,
    compute_losses,
    get_arc_splits,
    merge_members,
    select_arcs,
)
from semlat.k2.attributes import (
    ACCEPTANCE_FLAGS,
    get_arc_members,
    get_score_parts,
    replace_score_part,
    set_member_values,
)
from semlat.k2.from_fsa import Batch
from semlat.k2.intersection import LatticeIntersector, Product
from semlat.k2.to_fsa import convert_to_fsa, encode_word
from semlat.lattice import GRAMMAR, Lattice, Understanding
from semlat.lattice.core import NO_ORIGIN
from semlat.recognition.calibration import load_calibration
from semlat.recognition.lattice import Recogniser
from semlat.recognition.lattice_search import CORRECTION

_DECISION_STAGES = ((4.0, 0.5), (7.0, 0.1), (math.inf, 0.0))
"""Each is a beam in nats at a threshold of 0.5, and a margin in log odds. The competitors outside
the beam change a confidence by less than the margin. A closer call goes to the next stage."""
_EXTRA_DETERMINIZED_ARCS = 50_000
_MAX_CACHED_AUTOMATA = 32
_IRREGULAR_TEXT = re.compile(r"[-.\d \ufffd]")
"""Tokens of words that may need retokenization, or of partial characters. The core joins them."""

logger = logging.getLogger(__name__)


class BatchConstraint:
    """Intersects each member of a prepared FsaVec with its recogniser's automaton, if it has one.

    The recognisers are of one grammar, with any targets.
    """

    def __init__(
        self, fsa: k2.Fsa, table: SymbolTable, recognisers: Sequence[Recogniser], max_arcs: int
    ) -> None:
        self._input = fsa
        self._set_source(fsa)
        self._table = table
        self._recognisers = recognisers
        self._max_arcs = max_arcs
        self._products: list[k2.Fsa] = []
        self._product_rows: dict[int, tuple[int, int]] = {}
        self._oversized_members: set[int] = set()
        # Pairs of arcs of `_source` and their losses, in each product.
        self._losses: list[tuple[torch.Tensor, torch.Tensor]] = []
        self._extra_beams = dict.fromkeys(range(len(recognisers)), math.inf)
        if self._source.num_arcs and any(recogniser.automaton for recogniser in recognisers):
            self._intersect_members()

    def build_result(self, keep_rejected: bool, n: int) -> k2.Fsa:
        """Accept or reject each member, and return the result of `constrain`."""
        count = len(self._recognisers)
        rejected = self._input
        if not keep_rejected:
            rejected = select_arcs(rejected, rejected.labels < FINAL_LABEL)
        vectors = [*self._products, rejected]
        choices = [(len(self._products), member) for member in range(count)]
        in_grammar = [False] * count
        undecided = list(range(count))
        log_totals = _compute_log_totals(self._source)
        for beam, margin in _DECISION_STAGES:
            beams = {member: beam + self._extra_beams[member] for member in undecided}
            best_paths = self._select_best_paths(beams)
            batch = Batch(best_paths, self._table, max_arcs=self._max_arcs)
            log_mass_ratios = log_totals - _compute_log_totals(best_paths)
            outputs: list[Lattice | None] = [None] * count
            undecided = []
            for member in beams:
                recogniser = self._recognisers[member]
                if (paths := batch.lattices[member]) is None:
                    continue
                best = recogniser.bias(paths) if recogniser.is_soft else recogniser.constrain(paths)
                assert best.understanding is not None
                if beams[member] < math.inf and _is_close_call(
                    best.understanding, recogniser, margin, float(log_mass_ratios[member])
                ):
                    undecided.append(member)
                    continue
                is_accepted = best.understanding.in_grammar and has_labels_for_words(best, batch)
                in_grammar[member] = is_accepted
                if not (is_accepted or recogniser.is_soft):
                    continue
                if CORRECTION in best.scores or recogniser.has_skipped_words(paths, best):
                    outputs[member] = best  # it is no path of the lattice itself
                elif member in self._product_rows:
                    choices[member] = self._product_rows[member]
                else:
                    outputs[member] = self._find_sentences(member, paths, n)
            if any(outputs):
                for member in itertools.compress(range(count), outputs):
                    choices[member] = len(vectors), member
                vectors.append(convert_to_fsa(batch, outputs))
            if not undecided:
                break
        if GRAMMAR not in get_score_parts(rejected):
            replace_score_part(rejected, GRAMMAR, torch.zeros_like(rejected.scores))
        result = merge_members(vectors, choices)
        set_member_values(result, ACCEPTANCE_FLAGS, in_grammar)
        return result

    def _set_source(self, fsa: k2.Fsa) -> None:
        """Keep `fsa` without its dead ends, which can be most of the arcs that k2 decodes."""
        losses = compute_losses(fsa)
        is_connected = losses < math.inf
        self._source = fsa if is_connected.all() else select_arcs(fsa, is_connected)
        self._source_losses = losses[is_connected]

    def _intersect_members(self) -> None:
        unrestricted = self._recognisers[0].unrestricted
        needs_retokenization = unrestricted.parser.tokenizer.needs_retokenization
        vocabulary = tuple(unrestricted.grammar.vocabulary)
        arguments = self._table, GRAMMAR, vocabulary, unrestricted.needs_lm
        intersector = LatticeIntersector(self._source, *arguments)
        text = b"".join(token.text for token in intersector.tokens or ()).decode(errors="replace")
        if _IRREGULAR_TEXT.search(text) or needs_retokenization([text]):
            batch = Batch(self._source, self._table, max_arcs=self._max_arcs)
            self._set_source(convert_to_fsa(batch, batch.lattices))
            intersector = LatticeIntersector(self._source, *arguments)
        excluded_members = []
        if intersector.tokens is None and needs_retokenization(intersector.words):
            excluded_members = intersector.find_members(lambda word: needs_retokenization([word]))
        groups: dict[Recogniser, list[int]] = {}
        for member, recogniser in enumerate(self._recognisers):
            if member not in excluded_members:
                groups.setdefault(recogniser, []).append(member)
        for recogniser, members in groups.items():
            if not (product := self._intersect(intersector, recogniser, members)):
                continue
            sizes = get_arc_splits(product.fsa).diff().tolist()
            for row, member in enumerate(product.members):
                if sizes[row] <= self._max_arcs:
                    self._oversized_members.remove(member)
                    self._product_rows[member] = len(self._products), row
                    self._extra_beams[member] = _compute_extra_beam(recogniser)
            self._products.append(intersector.build_lattices(product))
        # A target's sentence is judged against the best sentence without the target.
        targeted = [x for x in sorted(self._product_rows) if self._recognisers[x].grammar.targets]
        if targeted and not unrestricted.is_soft:
            product = self._intersect(intersector, unrestricted, targeted)
            for member in set(targeted).difference(product.members if product else ()):
                self._extra_beams[member] = math.inf

    def _intersect(
        self, intersector: LatticeIntersector, recogniser: Recogniser, members: Sequence[int]
    ) -> Product | None:
        if (automaton := _determinize_grammar(recogniser)) is None:
            return None
        self._oversized_members.update(members)  # until a product is found to fit
        get_label = recogniser.search.parser.get_label
        if product := intersector.intersect(automaton, get_label, members, self._max_arcs):
            self._losses.append((product.fsa.origin.long(), product.losses))
        return product

    def _select_best_paths(self, beams: Mapping[int, float]) -> k2.Fsa:
        """Return the paths within each member's beam of its best path or of its best sentence."""
        source = self._source
        by_member = [beams.get(member, -math.inf) for member in range(source.shape[0])]
        arc_beams = torch.tensor(by_member, device=source.device)[get_arc_members(source)]
        mask = compute_beam_mask(self._source_losses, arc_beams)
        for arcs, losses in self._losses:
            mask[arcs[compute_beam_mask(losses, arc_beams[arcs]) & (arcs != NO_ORIGIN)]] = True
        return select_arcs(source, mask)

    def _find_sentences(self, member: int, lattice: Lattice, n: int) -> Lattice:
        if member in self._oversized_members:
            logger.warning(
                "utterance %s: the intersection exceeds max_arcs=%d; keeping the n best sentences",
                lattice.id,
                self._max_arcs,
            )
        return self._recognisers[member].find_sentences(lattice.with_weights({GRAMMAR: 0.0}), n)


def has_labels_for_words(path: Lattice, batch: Batch) -> bool:
    """Return False if error correction inserted a word that the word table lacks."""
    words = path.vocabulary[1:] if CORRECTION in path.scores else ()
    return all(encode_word(word, batch.table) for word in words)


@functools.lru_cache(maxsize=_MAX_CACHED_AUTOMATA)
def _determinize_grammar(recogniser: Recogniser) -> Automaton | None:
    """k2 has no beam, so each state that a word sequence can reach is a copy of the lattice."""
    automaton = recogniser.automaton
    return automaton and determinize_automaton(automaton, _EXTRA_DETERMINIZED_ARCS)


def _compute_extra_beam(recogniser: Recogniser) -> float:
    """Return the nats to add to each stage's beam. Under a high threshold, more paths matter."""
    if recogniser.is_soft:
        return 0.0
    if recogniser.options.errors or recogniser.grammar.errors:
        return math.inf  # any path may be corrected to the best sentence
    return max(float(logit(recogniser.threshold)), 0.0)


def _compute_log_totals(fsa: k2.Fsa) -> torch.Tensor:
    if not fsa.num_arcs:
        return torch.zeros(fsa.shape[0])
    return fsa.get_tot_scores(use_double_scores=True, log_semiring=True).detach().cpu()


def _is_close_call(
    understanding: Understanding, recogniser: Recogniser, margin: float, log_mass_ratio: float
) -> bool:
    """Whether the paths outside the beam could change the decision.

    `log_mass_ratio` is the log of the probability of all paths over that of those in the beam. It
    bounds the amount by which the log of a word's confidence is overestimated.
    """
    if recogniser.is_soft or not recogniser.threshold:
        return False
    if understanding.in_grammar:
        margin += load_calibration("lattice").sentence.log_weakest_match * log_mass_ratio
    return bool(abs(logit(understanding.confidence) - logit(recogniser.threshold)) < margin)
