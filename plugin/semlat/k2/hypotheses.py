"""A beam search's hypotheses as a k2 lattice of tokens."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import k2
import numpy as np
import torch

from semlat.arrays import Ints
from semlat.errors import InputError, check_type
from semlat.formats.k2_arrays import FINAL_LABEL, FRAMES, stack_arc_columns
from semlat.k2.from_fsa import check_length
from semlat.k2.to_fsa import build_fsa_vec

_BLANK = 0


class _Hypothesis(NamedTuple):
    tokens: tuple[int, ...]
    score: float
    timestamps: tuple[int, ...]


def build_lattice(
    hypotheses: Sequence[Iterable[Any]],
    *,
    extra_hypotheses: Sequence[Iterable[Any]] | None = None,
    context_graph: Any = None,
    device: torch.device | str = "cpu",
) -> k2.Fsa:
    """Build an FsaVec with one automaton per utterance, and one path per hypothesis.

    Args:
        hypotheses: For each utterance an iterable of hypotheses, such as icefall's
            `HypothesisList`. Each is icefall's `Hypothesis`, a list of token ids with score 0, or
            a tuple of the ids, the score in nats, and optionally each token's frame index. Ids
            below 1, such as a transducer's initial context, are dropped. Of hypotheses with the
            same ids, the best is kept. An utterance with none gets an automaton with no path.
        extra_hypotheses: Those of a second search of the same utterances.
        context_graph: The graph of that second search, whose scores are subtracted from its
            hypotheses, so that a grammar is not evidence for its own sentences.
        device: The device of the result.

    Returns:
        A lattice whose labels and `aux_labels` are token ids. It has word times if every
        hypothesis of the utterance has its frame indices.

    Raises:
        InputError: If a score is NaN or +inf, or the frame indices do not match the tokens.
        TypeError: If a hypothesis has none of these forms.
    """
    check_type(hypotheses, Sequence, "hypotheses")
    if extra_hypotheses is None:
        if context_graph is not None:
            raise InputError("context_graph applies to extra_hypotheses, which is None")
        extra_hypotheses = [()] * len(hypotheses)
    check_length(extra_hypotheses, len(hypotheses), "extra_hypotheses")
    automata = []
    frames = []
    for index, (beam, extra_beam) in enumerate(zip(hypotheses, extra_hypotheses, strict=True)):
        check_type(beam, Iterable, f"hypotheses[{index}]")
        try:
            parsed = [_parse_hypothesis(hypothesis, None) for hypothesis in beam]
            parsed += [_parse_hypothesis(hypothesis, context_graph) for hypothesis in extra_beam]
        except InputError as error:
            raise error.add_location(utterance=str(index)) from None
        best: dict[tuple[int, ...], _Hypothesis] = {}
        for hypothesis in sorted(parsed, key=lambda hypothesis: -hypothesis.score):
            best.setdefault(hypothesis.tokens, hypothesis)
        rows, durations = _build_arcs(list(best.values()))
        automata.append(rows)
        frames.append(durations)
    if not automata:
        raise InputError("hypotheses must have at least one utterance")
    lattice = build_fsa_vec(automata, torch.device(device))
    lattice.aux_labels = lattice.labels.clone()
    setattr(lattice, FRAMES, torch.from_numpy(np.concatenate(frames)).to(lattice.device))
    return lattice


def _parse_hypothesis(hypothesis: Any, context_graph: Any) -> _Hypothesis:
    if hasattr(hypothesis, "ys"):
        # In icefall's CTC search `log_prob` lacks the scores of the LM and the context graph.
        score = hypothesis.tot_score if hasattr(hypothesis, "tot_score") else hypothesis.log_prob
        hypothesis = hypothesis.ys, score, getattr(hypothesis, "timestamp", ())
    elif isinstance(hypothesis, list):
        hypothesis = hypothesis, 0.0
    try:
        fields: Any = (*hypothesis, ()) if len(hypothesis) == 2 else hypothesis
        ids, score, timestamps = fields
        tokens = tuple(id for id in map(int, ids) if id > _BLANK)
        timestamps = tuple(map(int, () if timestamps is None else timestamps))
        score = float(score)
    except (TypeError, ValueError):
        raise TypeError(
            "each hypothesis must be icefall's Hypothesis, a list of token ids, or a tuple "
            f"(ids, score[, frames]), in a list per utterance; got {hypothesis!r:.80}"
        ) from None
    if not score < math.inf:
        raise InputError(f"the score of a hypothesis is {score}")
    if timestamps and len(timestamps) != len(tokens):
        raise InputError(f"a hypothesis has {len(timestamps)} timestamps for {len(tokens)} tokens")
    if any(first > second for first, second in itertools.pairwise((0, *timestamps))):
        raise InputError(f"timestamps must not be negative or decrease, got {timestamps}")
    if context_graph is not None:
        state = context_graph.root
        for token in tokens:
            bonus, state, *_ = context_graph.forward_one_step(state, token)
            score -= bonus
        score -= context_graph.finalize(state)[0]
    return _Hypothesis(tokens, score, timestamps)


def _build_arcs(hypotheses: Sequence[_Hypothesis]) -> tuple[Ints, Ints]:
    """Return the arc rows of disjoint paths, and each arc's duration in frames.

    With timestamps, a token takes no time and each frame is a blank arc.
    """
    has_times = all(len(x.timestamps) == len(x.tokens) for x in hypotheses)
    last_frame = max((x.timestamps[-1] for x in hypotheses if x.timestamps), default=-1)
    blanks = np.zeros(last_frame + 1 if has_times else 0, int)
    paths = []
    for tokens, _, timestamps in hypotheses:
        positions = np.array(timestamps if has_times else [0] * len(tokens), int)
        paths.append(np.append(np.insert(blanks, positions, tokens), FINAL_LABEL))
    label = np.concatenate([np.zeros(0, int), *paths])
    is_final = label == FINAL_LABEL
    is_first = np.roll(is_final, 1)
    source = np.cumsum(~is_first) * ~is_first
    target = np.where(is_final, np.count_nonzero(~is_first) + 1, np.roll(source, -1))
    scores = np.zeros(len(label))
    scores[is_final] = [hypothesis.score for hypothesis in hypotheses]
    order = np.argsort(source, kind="stable")
    rows = stack_arc_columns(source, target, label, scores)
    return rows[order], (label == _BLANK)[order].astype(np.int32)
