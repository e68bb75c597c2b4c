"""The options that say how `score`, `tune` and `report` compare transcripts."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Option

from semlat.cli.options import Spellings
from semlat.errors import SemlatError

if TYPE_CHECKING:
    from semlat.evaluation.normalisation import Normaliser

CharacterErrors = Annotated[
    bool, Option("--cer", help="Count errors in characters, without spaces, instead of words.")
]


@dataclass(frozen=True)
class ComparisonOptions:
    exact: Annotated[
        bool, Option("--exact", help="Count case and punctuation, as Kaldi's compute-wer does.")
    ] = False
    case_sensitive: Annotated[bool, Option("--case-sensitive", help="Count case.")] = False
    keep_punctuation: Annotated[
        bool, Option("--keep-punctuation", help="Count punctuation as part of its word.")
    ] = False
    english: Annotated[
        bool, Option("--english", help="Unify English numbers and spellings, as Whisper does.")
    ] = False
    spellings: Spellings = None

    def build_normaliser(self, encoding: str, characters: bool = False) -> "Normaliser":
        from semlat.evaluation.normalisation import Normaliser

        case_sensitive = self.exact or self.case_sensitive
        keep_punctuation = self.exact or self.keep_punctuation
        if self.english and (case_sensitive or keep_punctuation):
            raise SemlatError("--english excludes --exact, --case-sensitive and --keep-punctuation")
        normaliser = Normaliser(case_sensitive, keep_punctuation, self.english, characters)
        return normaliser.with_variants(self.spellings, encoding)
