"""Small stand-ins for icefall's beam searches, with their signatures and their calls of a graph."""

from dataclasses import dataclass, replace
from typing import Any

import torch

CONTEXT = (-1, 0)
"""The ids with which a transducer's hypothesis starts, for a context size of 2."""


@dataclass
class TransducerHypothesis:
    ys: list[int]
    log_prob: torch.Tensor
    timestamp: list[int]
    context_state: Any


@dataclass
class CtcHypothesis:
    ys: list[int]
    log_prob: torch.Tensor
    lm_score: float
    context_state: Any
    timestamp: tuple = ()

    @property
    def tot_score(self):
        return self.log_prob + self.lm_score


def search_transducer_beams(model, encoder_out, encoder_out_lens, context_graph=None, beam=4):
    """Return the beams in order of decreasing length, and the packed input that has that order.

    `model(frame, ys)` gives log probabilities. The graph scores only the tokens of the top k.
    """
    packed = torch.nn.utils.rnn.pack_padded_sequence(encoder_out, encoder_out_lens, True, False)
    beams = []
    for utterance in packed.sorted_indices:
        root = context_graph and context_graph.root
        hypotheses = [TransducerHypothesis([*CONTEXT], torch.zeros(1), [], root)]
        for time, frame in enumerate(encoder_out[utterance, : encoder_out_lens[utterance]]):
            totals = torch.stack([x.log_prob + model(frame, x.ys) for x in hypotheses])
            merged = {}
            for total, index in zip(*totals.flatten().topk(beam), strict=True):
                parent, token = divmod(int(index), totals.size(1))
                child = replace(hypotheses[parent], log_prob=total.reshape(1))
                if token:
                    child.ys = [*child.ys, token]
                    child.timestamp = [*child.timestamp, time]
                if token and context_graph:
                    step = context_graph.forward_one_step(child.context_state, token)
                    bonus, child.context_state, _ = step
                    child.log_prob = child.log_prob + bonus
                kept = merged.setdefault(tuple(child.ys), child)
                if kept is not child:
                    kept.log_prob = kept.log_prob.logaddexp(child.log_prob)
            hypotheses = list(merged.values())
        for hypothesis in hypotheses if context_graph else ():
            hypothesis.log_prob += context_graph.finalize(hypothesis.context_state)[0]
        beams.append(hypotheses)
    return beams, packed


def search_ctc_beams(ctc_output, encoder_out_lens, context_graph=None, beam=4):
    """Return each utterance's beam. A prefix has one entry for each last frame label."""
    beams = []
    for scores, length in zip(ctc_output, encoder_out_lens, strict=True):
        root = context_graph and context_graph.root
        entries = {((), 0): CtcHypothesis([], torch.zeros(1), 0.0, root)}
        for frame in scores[:length]:
            merged = {}
            for (_, last), parent in entries.items():
                for token in frame.topk(beam).indices.tolist():
                    child = replace(parent, log_prob=parent.log_prob + frame[token])
                    if token not in (0, last):
                        child.ys = [*child.ys, token]
                    if token not in (0, last) and context_graph:
                        step = context_graph.forward_one_step(child.context_state, token)
                        bonus, child.context_state, _ = step
                        child.lm_score += bonus
                    kept = merged.setdefault((tuple(child.ys), token), child)
                    if kept is not child:
                        kept.log_prob = kept.log_prob.logaddexp(child.log_prob)
            entries = dict(sorted(merged.items(), key=lambda x: -x[1].tot_score)[: 2 * beam])
        for hypothesis in entries.values() if context_graph else ():
            hypothesis.lm_score += context_graph.finalize(hypothesis.context_state)[0]
        beams.append(list(entries.values()))
    return beams
