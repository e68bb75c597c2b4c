"""The settings under which a grammar is applied."""

from dataclasses import dataclass
from typing import Any

from semlat.defaults import DEFAULT_BONUS, DEFAULT_THRESHOLD, DEFAULT_TOLERANCE, MAX_BONUS
from semlat.errors import SemlatError
from semlat.grammar.model import Errors
from semlat.search.selection import Method


@dataclass(frozen=True)
class GrammarOptions:
    """The keywords that all recognisers share. None stands for the default."""

    soft: bool = False
    bonus: float = DEFAULT_BONUS
    threshold: float | None = None
    tolerance: float | None = None
    errors: Errors | None = None
    search: Method = "auto"

    def __post_init__(self) -> None:
        if not 0 <= self.min_confidence <= 1:
            raise SemlatError(f"threshold must be in [0, 1], got {self.threshold}")
        if self.tolerance is not None and not self.tolerance > 0:
            raise SemlatError(f"tolerance must be positive, got {self.tolerance}")
        if not 0 <= self.bonus <= MAX_BONUS:
            raise SemlatError(f"bonus must be in [0, {MAX_BONUS}], got {self.bonus}")

    def get_acoustic_keywords(self) -> dict[str, Any]:
        """The settings that recognisers of frames take. Every word can be found in frames."""
        return {name: getattr(self, name) for name in ("soft", "bonus", "threshold", "search")}

    @property
    def min_confidence(self) -> float:
        return DEFAULT_THRESHOLD if self.threshold is None else self.threshold

    @property
    def loss_scale(self) -> float:
        """The factor on each score loss, which is below 1 for a tolerance above the default."""
        return DEFAULT_TOLERANCE / (self.tolerance or DEFAULT_TOLERANCE)
