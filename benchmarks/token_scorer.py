"""Time `GrammarTokenScorer` beside llguidance, on Whisper's tokens and the same grammars.

    pip install llguidance
    python -m benchmarks.token_scorer --data DATA

Both follow the tokens of sampled sentences. A step is one token consumed and then every token
scored. llguidance is timed up to its bit mask, and up to that mask applied to logits, which is the
counterpart of an array of scores. It gets each grammar as rules and, if that compiles, as one
regular lexeme, and the faster form counts.
"""

import argparse
import itertools
import json
import random
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import llguidance.numpy
import numpy as np
from huggingface_hub import hf_hub_download

import semlat
from semlat.arrays import Floats
from semlat.evaluation.markdown import format_markdown_table
from semlat.grammar.network import ANY, END
from semlat.lattice.symbols import PUNCTUATION

MODEL = "openai/whisper-tiny"
SENTENCE_COUNT = 100
NAME_COUNT = 5000

_MARKS = re.escape(PUNCTUATION)
_LIMITS = llguidance.LLParserLimits(
    max_items_in_row=10**5, initial_lexer_fuel=10**9, step_lexer_fuel=10**9, step_max_items=10**7
)
"""The default limits are too low for the list of names."""
_ARITHMETIC = """
Sum -> Term [0.6] | Sum 'plus' Term [0.2] | Sum 'minus' Term [0.2]
Term -> 'alpha' [0.3] | 'beta' [0.3] | 'gamma' [0.2] | 'open' Sum 'close' [0.2]
"""


def load_grammars(data_directory: Path) -> dict[str, semlat.Grammar]:
    words = (data_directory / "biasing/words/all_rare_words.txt").read_text().split()
    names = random.Random(0).sample([word for word in words if word.isalpha()], NAME_COUNT)
    return {
        "coffee": semlat.load_grammar(Path(__file__).parents[1] / "egs/coffee/coffee.fcfg"),
        "5,000 names": semlat.Grammar.from_string(
            "S -> 'call' Name | 'send a message to' Name 'now'", lists={"Name": names}
        ),
        "recursive": semlat.Grammar.from_string(_ARITHMETIC),
        "free text": semlat.Grammar.from_string(
            "S -> 'remind me to' Text 'tomorrow'\nText -> '<any>' | Text '<any>'"
        ),
    }


def format_lark(grammar: semlat.Grammar, prefix: str) -> str:
    """Symbols start with `prefix`: in lower case they are rules, and in upper case lexemes."""
    feature_free = grammar.feature_free
    assert feature_free is not None
    lines = [f"start: {prefix}{feature_free.start} SEP?", f"SEP: /[ {_MARKS}]+/"]
    lines.append(f"W{ANY}: SEP /[^ {_MARKS}][^ ]*/")
    for label, word in enumerate(grammar.network.words[ANY + 2 :], ANY + 2):
        lines.append(f"W{label}: SEP {json.dumps(word)}i")
    for lhs, rules in feature_free.rules.items():
        expansions = [
            " ".join(f"{prefix}{~x}" if x < 0 else f"W{x}" for x in rule.rhs if x != END) or '""'
            for rule in rules
        ]
        lines.append(f"{prefix}{lhs}: {' | '.join(expansions)}")
    return "\n".join(lines)


def time_llguidance(
    matcher: llguidance.LLMatcher, sentences: Sequence[list[int]], size: int
) -> Floats:
    """Return the seconds of each step, up to the mask and up to masked logits."""
    mask = llguidance.numpy.allocate_token_bitmask(1, size)
    logits = np.zeros((1, size), np.float32)
    seconds = []
    for token_ids in sentences:
        matcher.reset()
        llguidance.numpy.fill_next_token_bitmask(matcher, mask)
        for token_id in token_ids:
            start_time = time.thread_time()
            is_allowed = matcher.consume_token(token_id)
            llguidance.numpy.fill_next_token_bitmask(matcher, mask)
            mask_time = time.thread_time()
            llguidance.numpy.apply_token_bitmask_inplace(logits, mask)
            seconds.append((mask_time - start_time, time.thread_time() - start_time))
            assert is_allowed, matcher.get_error()
    return np.array(seconds)


def time_scorer(
    scorer: semlat.GrammarTokenScorer, sentences: Sequence[list[int]]
) -> Iterator[tuple[float, bool]]:
    """Yield the seconds of each step, and whether it is the first visit to its state."""
    visited = set()
    for token_ids in sentences:
        state = scorer.get_start_state()
        scores = scorer.score_next_tokens(state)
        for token_id in token_ids:
            assert np.isfinite(scores[token_id])
            start_time = time.thread_time()
            state = scorer.advance_state(state, token_id)
            scores = scorer.score_next_tokens(state)
            yield time.thread_time() - start_time, state not in visited
            visited.add(state)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="has the directory biasing")
    args = parser.parse_args()
    path = hf_hub_download(MODEL, "tokenizer.json")
    speller = semlat.Speller.read(path)
    tokenizer = llguidance.LLTokenizer(path, eos_token=speller.tokens.index("<|endoftext|>"))
    warm_up = semlat.GrammarTokenScorer(semlat.Grammar.from_string(_ARITHMETIC), speller)
    warm_up.score_next_tokens(warm_up.get_start_state())  # loads the kernels
    rows = []
    for name, grammar in load_grammars(args.data).items():
        samples = semlat.Language(grammar).sample_sentences()
        texts = map(" ".join, itertools.islice(samples, SENTENCE_COUNT))
        written = [text.replace("<any>", "water").capitalize() for text in texts]
        sentences = [tokenizer.tokenize_str(f" {text}.") for text in written]
        start_time = time.process_time()
        scorer = semlat.GrammarTokenScorer(grammar, speller)
        print(f"{name}: the scorer is built in {time.process_time() - start_time:.2f} s")
        seconds, is_first = map(np.array, zip(*time_scorer(scorer, sentences), strict=True))
        matchers = [
            llguidance.LLMatcher(
                tokenizer, format_lark(grammar, prefix), log_level=0, limits=_LIMITS
            )
            for prefix in "sS"
        ]
        timings = [
            time_llguidance(x, sentences, tokenizer.vocab_size)
            for x in matchers
            if not x.is_error()
        ]
        peer_seconds = min(timings, key=lambda timing: np.median(timing[:, 0]))
        for visits, selected in (("first", is_first), ("repeated", ~is_first)):
            columns = np.column_stack((seconds, peer_seconds))[selected]
            medians, tails = 1e6 * np.percentile(columns, (50, 90), axis=0)
            cells = [
                f"{median:.1f} ({tail:.0f})" for median, tail in zip(medians, tails, strict=True)
            ]
            ratios = [f"{medians[0] / median:.2f}" for median in medians[1:]]
            rows.append((name, visits, str(selected.sum()), *cells, *ratios))
    header = ("Grammar", "Visits", "Steps", "semlat", "Mask", "Masked logits")
    print("CPU microseconds: the median, and the 90th percentile in brackets")
    print(format_markdown_table((*header, "Ratio to mask", "Ratio to masked logits"), rows))


if __name__ == "__main__":
    main()
