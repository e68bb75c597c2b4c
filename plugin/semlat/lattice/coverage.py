"""Detecting a knowledge source whose vocabulary does not match the recogniser's."""

import logging

_MIN_COVERAGE = 0.3

logger = logging.getLogger(__name__)


class VocabularyCoverage:
    """Counts the input words that the source `source_name` knows. `advice` ends the warning."""

    def __init__(self, source_name: str, advice: str) -> None:
        self._source_name = source_name
        self._advice = advice
        self._known_count = self._total_count = 0.0

    def add_counts(self, known_count: float, total_count: float) -> None:
        self._known_count += known_count
        self._total_count += total_count

    def warn_if_low(self) -> None:
        """Log a warning if coverage is below `_MIN_COVERAGE`, and reset the counts."""
        if self._known_count < _MIN_COVERAGE * self._total_count:
            percentage = 100 * self._known_count / self._total_count
            logger.warning(
                "%s knows only %.0f%% of the words; %s", self._source_name, percentage, self._advice
            )
        self._known_count = self._total_count = 0.0
