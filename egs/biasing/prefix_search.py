"""Compare context graphs in a CTC prefix beam search that calls them as icefall's does."""

import heapq
import math
import time
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from egs.biasing.corpus import Benchmark, build_parser
from egs.biasing.scoring import count_errors, print_comparison, print_headings
from scipy.special import log_softmax

from semlat.arrays import Floats
from semlat.evaluation.hotword_metrics import HotwordCounts
from semlat.stepwise.context_graph import ContextGraph
from semlat.stepwise.hotwords import HotwordTokenScorer

BEAM_SIZE = 4
"""icefall's default. It limits both the hypotheses and the tokens of each frame."""
DISTRACTOR_COUNT = 1000
FIXED_BONUSES = (1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0)

Tokens = tuple[int, ...]


class FixedBonusGraph:
    """The control: one segmentation of each term, and `bonus` for each of its tokens.

    A state is the longest suffix of the hypothesis that starts a term.
    """

    root: Tokens = ()

    def __init__(self, phrases: Iterable[Sequence[int]], bonus: float) -> None:
        self._phrases = set(map(tuple, phrases))
        self._prefixes = {x[:end] for x in self._phrases for end in range(len(x) + 1)}
        self._bonus = bonus

    def forward_one_step(self, state: Tokens, token: int) -> tuple[float, Tokens, None]:
        suffixes = [(*state, token)[begin:] for begin in range(len(state) + 2)]
        next_state = next(suffix for suffix in suffixes if suffix in self._prefixes)
        matched_count = sum(len(suffix) for suffix in suffixes if suffix in self._phrases)
        return self._bonus * (len(next_state) - len(state) + matched_count), next_state, None

    def finalize(self, state: Tokens) -> tuple[float, Tokens]:
        return -self._bonus * len(state), self.root


@dataclass(slots=True)
class _Hypothesis:
    context_score: float
    state: Hashable
    blank_logprob: float = -math.inf
    token_logprob: float = -math.inf

    @property
    def logprob(self) -> float:
        return _add_logs(self.blank_logprob, self.token_logprob)


def search_prefixes(logits: Floats, blank: int, graph: Any) -> Tokens:
    """Return the best token sequence. `graph`, if any, scores a token after it passed the top-k."""
    logprobs = log_softmax(logits, axis=1)
    top_tokens = np.argpartition(logprobs, -BEAM_SIZE)[:, -BEAM_SIZE:]
    top_logprobs = np.take_along_axis(logprobs, top_tokens, axis=1)
    beam: dict[Tokens, _Hypothesis] = {(): _Hypothesis(0.0, graph and graph.root, 0.0)}
    for tokens, token_logprobs in zip(top_tokens.tolist(), top_logprobs.tolist(), strict=True):
        candidates: dict[Tokens, _Hypothesis] = {}
        for prefix, hypothesis in beam.items():
            total = hypothesis.logprob
            for token, logprob in zip(tokens, token_logprobs, strict=True):
                is_repeat = prefix[-1:] == (token,)
                if token == blank or is_repeat:
                    unchanged = _Hypothesis(hypothesis.context_score, hypothesis.state)
                    unchanged = candidates.setdefault(prefix, unchanged)
                    if token == blank:
                        unchanged.blank_logprob = total + logprob
                        continue
                    _add_token_path(unchanged, hypothesis.token_logprob + logprob)
                score, state = 0.0, None
                if graph:
                    score, state, _ = graph.forward_one_step(hypothesis.state, token)
                extended = _Hypothesis(hypothesis.context_score + score, state)
                extended = candidates.setdefault((*prefix, token), extended)
                _add_token_path(
                    extended, logprob + (hypothesis.blank_logprob if is_repeat else total)
                )
        beam = dict(
            heapq.nlargest(
                BEAM_SIZE, candidates.items(), lambda x: x[1].logprob + x[1].context_score
            )
        )

    def compute_final_score(prefix: Tokens) -> float:
        hypothesis = beam[prefix]
        end_score = graph.finalize(hypothesis.state)[0] if graph else 0.0
        return hypothesis.logprob + hypothesis.context_score + end_score

    return max(beam, key=compute_final_score)


def _add_token_path(hypothesis: _Hypothesis, logprob: float) -> None:
    hypothesis.token_logprob = _add_logs(hypothesis.token_logprob, logprob)


def _add_logs(first: float, second: float) -> float:
    if first < second:
        first, second = second, first
    return first if second == -math.inf else first + math.log1p(math.exp(second - first))


def evaluate_graph(
    benchmark: Benchmark, build_graph: Callable[[list[str]], Any]
) -> tuple[HotwordCounts, float]:
    """Return the errors, and the CPU seconds of the searches without building the graphs."""
    speller = benchmark.cache.speller
    texts = {}
    seconds = 0.0
    for utterance in benchmark.utterances:
        graph = build_graph(benchmark.draw_list(utterance, DISTRACTOR_COUNT))
        start_time = time.process_time()
        tokens = search_prefixes(utterance.emissions.scores, speller.blank, graph)
        seconds += time.process_time() - start_time
        entries = (speller.entries[token] for token in tokens)
        texts[utterance.id] = "".join(" " * x.starts_word + x.text.decode() for x in entries)
    return count_errors(benchmark, texts), seconds


def main() -> None:
    from transformers import AutoTokenizer

    arguments = build_parser(__doc__).parse_args()
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)

    def build_fixed_graph(bonus: float, terms: list[str]) -> FixedBonusGraph:
        return FixedBonusGraph(tokenizer(terms, add_special_tokens=False)["input_ids"], bonus)

    benchmark = Benchmark(arguments, "test-clean")
    baseline, seconds = evaluate_graph(benchmark, lambda _: None)
    print_headings("Graph")
    print_comparison("none", baseline, baseline, seconds)
    for bonus in FIXED_BONUSES:
        result = evaluate_graph(benchmark, partial(build_fixed_graph, bonus))
        print_comparison(f"{bonus:g} for each token", baseline, *result)
    speller = benchmark.cache.speller
    result = evaluate_graph(benchmark, lambda x: ContextGraph(HotwordTokenScorer(x, speller)))
    print_comparison("semlat", baseline, *result)


if __name__ == "__main__":
    main()
