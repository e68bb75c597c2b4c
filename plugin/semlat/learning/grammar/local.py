"""An ECGI automaton as rules, with back-off rules for strings that leave its paths.

A string backs off to the category's bigrams, then to its unigrams, and then to any word. It
re-enters the automaton at the next token that has only one state. The probabilities are Kneser-Ney
estimates, with leave-one-out discounts. Searches maximize and do not sum, so as in an ARPA file
each arc has its token's interpolated probability, and a state's weights may exceed 1.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from semlat.grammar.floor import BACKOFF_PREFIX
from semlat.grammar.model import HIDDEN, Category, Expansion, Rule, strip_layer
from semlat.learning.grammar.ecgi import FINAL, START, Automaton

Token = str | Category

_MIN_DISCOUNT = 0.1
_PRIOR_DOUBLETON_COUNT = 3
"""Added to the number of events seen twice, which lowers the discount on few examples."""
_Probabilities = dict[Token | None, float]
"""By next token. None is the end of the string."""


def estimate_discount(counts: Iterable[int]) -> float:
    """Return the leave-one-out estimate of the absolute discount for `counts`."""
    count_of_counts = Counter(counts)
    singletons = count_of_counts[1]
    doubletons = count_of_counts[2] + _PRIOR_DOUBLETON_COUNT
    return max(singletons / (singletons + 2 * doubletons), _MIN_DISCOUNT)


def build_local_rules(
    start: Category, automaton: Automaton[Token], any_word: Category | None
) -> list[Rule]:
    """Return the rules that derive `automaton` from `start`; no back-off if `any_word` is None."""
    token = automaton.token
    arcs = automaton.arcs

    def make_hidden_category(*names: object) -> Category:
        parts = (
            strip_layer(successor.name) if isinstance(successor, Category) else str(successor)
            for successor in (start, *names)
        )
        return Category(HIDDEN + " ".join(part.replace(HIDDEN, "") for part in parts))

    symbol = {START: start} | {state: make_hidden_category(state, token[state]) for state in token}

    def get_expansion(state: int) -> Expansion:
        return () if state == FINAL else (token[state], symbol[state])

    if any_word is None:
        return [
            Rule(symbol[state], get_expansion(target), count / counts.total())
            for state, counts in arcs.items()
            for target, count in counts.most_common()
        ]

    states_by_token: dict[Token, list[int]] = defaultdict(list)
    bigram_counts: dict[Token | None, Counter[Token | None]] = defaultdict(Counter)
    for state, counts in arcs.items():
        bigram_counts[token.get(state)].update(token.get(target) for target in counts)
        if state != START:
            states_by_token[token[state]].append(state)
    history_symbols = {
        history: symbol[states[0]]
        if len(states) == 1
        else make_hidden_category("after", history, states[0])
        for history, states in states_by_token.items()
    }
    unigram_symbol, backoff_symbol = (
        Category(BACKOFF_PREFIX + make_hidden_category(name).name.removeprefix(HIDDEN))
        for name in ("anything", "strayed")
    )

    continuation_counts = Counter(
        successor for counts in bigram_counts.values() for successor in counts
    )
    unigram_probabilities, unseen_weight = _interpolate_counts(
        continuation_counts, estimate_discount(continuation_counts.values()), {}
    )
    rules = [
        Rule(unigram_symbol, (successor, history_symbols[successor]), probability)
        for successor, probability in unigram_probabilities.items()
        if successor is not None
    ]
    rules.append(Rule(unigram_symbol, (any_word, backoff_symbol), unseen_weight))
    rules += [
        Rule(backoff_symbol, (), unigram_probabilities[None]),
        Rule(backoff_symbol, (unigram_symbol,), 1.0),
    ]

    bigram_discount = estimate_discount(
        count for counts in bigram_counts.values() for count in counts.values()
    )
    arc_discount = estimate_discount(count for counts in arcs.values() for count in counts.values())
    bigram_models = {
        history: _interpolate_counts(counts, bigram_discount, unigram_probabilities)
        for history, counts in bigram_counts.items()
    }
    for history, states in states_by_token.items():
        if len(states) > 1:
            probabilities, backoff_weight = bigram_models[history]
            for next_token, probability in probabilities.items():
                rhs = () if next_token is None else (next_token, history_symbols[next_token])
                rules.append(Rule(history_symbols[history], rhs, probability))
            rules.append(Rule(history_symbols[history], (backoff_symbol,), backoff_weight))

    path_rules = []
    for state, counts in arcs.items():
        is_pooled = state != START and len(states_by_token[token[state]]) > 1
        by_token: Counter[Token | None] = Counter()
        for target, count in counts.items():
            by_token[token.get(target)] += count
        probabilities, backoff_weight = (
            _interpolate_counts(by_token, arc_discount, bigram_models[token[state]][0])
            if is_pooled
            else _interpolate_counts(by_token, bigram_discount, unigram_probabilities)
        )
        path_rules += [
            Rule(symbol[state], get_expansion(successor), probabilities[token.get(successor)])
            for successor, _ in counts.most_common()
        ]
        if is_pooled:
            fallback_symbol = history_symbols[token[state]]
        else:  # no string may be empty, so START backs off to a symbol that has no empty rule
            fallback_symbol = unigram_symbol if state == START else backoff_symbol
        path_rules.append(Rule(symbol[state], (fallback_symbol,), backoff_weight))
    return path_rules + rules


def _interpolate_counts(
    counts: Counter[Token | None], absolute_discount: float, fallback: Mapping[Token | None, float]
) -> tuple[_Probabilities, float]:
    """Return the probabilities interpolated with `fallback`, and the weight of `fallback`."""
    total = counts.total()
    backoff_weight = absolute_discount * len(counts) / total
    probabilities = {
        token: (count - absolute_discount) / total + backoff_weight * fallback.get(token, 0.0)
        for token, count in counts.most_common()
    }
    return probabilities, backoff_weight
