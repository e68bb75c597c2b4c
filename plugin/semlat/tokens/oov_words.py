"""Reporting the words of a grammar that a recogniser cannot output."""

import logging
from collections.abc import Sequence

logger = logging.getLogger(__name__)


def warn_of_oov_words(words: Sequence[str], recogniser_name: str) -> None:
    if words:
        listed = ", ".join(words)
        message = "%s cannot give %d of the grammar's words: %s"
        logger.warning(message, recogniser_name, len(words), listed)
