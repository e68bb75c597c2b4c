"""A dictionary as its source gives it, before it is compiled into a table."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Sense:
    terms: Sequence[str]
    definition: str
    examples: Sequence[str] = ()
    subjects: Sequence[str] = ()
    """Subject codes: the fields in which the sense is used."""
    classes: Sequence[str] = ()
    """Selectional classes: what kind of thing it is, or takes as subject and object."""


@dataclass(frozen=True)
class Analysis:
    lemma: str
    category: str
    """Part of speech and inflection, such as "verb+ing"; empty if unknown."""


@dataclass(frozen=True)
class Entries:
    senses: Sequence[Sense]
    analyse_word: Callable[[str], Analysis | None]
    """Returns the analysis of a normalized word, or None if the source lacks it."""
    forms: Collection[str] = ()
    """Inflected forms to list in the table even if no text uses them."""
    endings: Sequence[tuple[str, str]] = ()
    """Regular inflections as (ending, replacement), for forms that the table does not list."""
    function_words: Collection[str] | None = None
    """Left out of meanings. None means the commonest words of the definitions."""
    frequencies: Mapping[str, float] = field(default_factory=dict)
    """Word probabilities in the language. Without them the dictionary's own text is counted."""
    notice: str = ""
