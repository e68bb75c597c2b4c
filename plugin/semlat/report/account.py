"""The fields of an account: one utterance's explanation, as JSON-serializable dictionaries."""

from typing import Any, Literal, TypedDict

from semlat.lattice.figures import Element

ComparisonKind = Literal["before", "dropped", "forbidden", "runner-up", "recogniser"]
"""The competitor that the output transcript is compared with.

before      the baseline transcript, scored by every source
dropped     the baseline transcript, which was not in the N-best list given to path scorers
forbidden   the baseline transcript, which a hard grammar replaced; it may have the higher score
runner-up   the second-best transcript, scored by every source
recogniser  the recogniser's second-best transcript, when a hard grammar accepted its best
"""


class ColumnContribution(TypedDict):
    column: str
    weight: float
    difference: float
    """The column's sum on the output path minus its sum on the competitor's path."""
    share: float
    """`weight * difference`, in nats."""


class Decision(TypedDict):
    contest: ComparisonKind
    rival: list[str]
    """The competitor's words."""
    margin: float
    """The sum of the contributions in `shares`, in nats."""
    shares: list[ColumnContribution]


class SupportingWord(TypedDict):
    """The lemma of a context word, and its contribution in nats."""

    word: str
    share: float
    primitives: list[str]
    """The rarest primitives in the definitions of both words."""


class Reason(TypedDict, total=False):
    """One column's score for one word. `column` and `score` are always present."""

    column: str
    score: float
    """Weighted, in nats."""
    witnesses: list[SupportingWord]
    """The context words with the largest contributions to `score`."""
    rest: float
    """The total contribution of the other context words."""
    count: float
    """The expected count of the word's lemma in the rest of the document."""
    places: list[str | None]
    """The ids of the utterances with the largest counts. None denotes the context text."""
    preceding: list[str]
    replacement: str
    """For the `hotword` column: the term, its source, the confidence and the evidence."""


class WordReasons(TypedDict):
    word: str
    reasons: list[Reason]


class Change(TypedDict):
    before: list[WordReasons]
    after: list[WordReasons]


class PrefixMismatch(TypedDict):
    """The position at which a hypothesis stops being a prefix of a grammar's sentences."""

    fitting: int
    """The length in words of the longest valid prefix."""
    expected: list[str]
    """Words that may follow the prefix. `more_expected` counts those omitted."""
    more_expected: int
    may_end: bool
    """Whether the prefix is a complete sentence."""
    is_exact: bool
    """False if features were ignored in prediction, so that the true prefix may be shorter."""
    unknown: list[str]


class Command(TypedDict):
    verdict: Literal["accepted", "rejected", "favoured"]
    """`favoured` means that a soft grammar does not match the whole transcript."""
    confidence: float
    threshold: float | None
    closest: str | None
    reason: str | None
    differences: list[dict[str, Any]]
    meaning: dict[str, Any]
    slots: list[dict[str, Any]]
    tree: Element | None
    misfit: PrefixMismatch | None


class Account(TypedDict):
    id: str
    before: list[str]
    after: list[str]
    decision: Decision | None
    """None if no competitor has comparable scores."""
    leader: str | None
    """If the transcript changed, the added column with the largest contribution."""
    changes: list[Change]
    command: Command | None
    lattice: Element
