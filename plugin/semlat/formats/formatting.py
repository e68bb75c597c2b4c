"""One lattice, or its best path, as the bytes of an output format."""

import logging
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from semlat.defaults import DEFAULT_FRAME_SHIFT
from semlat.errors import InputError
from semlat.formats import kaldi_binary, kaldi_text
from semlat.formats.conventions import is_acoustic_only
from semlat.formats.names import OutputFormat
from semlat.formats.nbest import format_nbest
from semlat.formats.openfst import format_openfst
from semlat.formats.slf_writing import format_slf
from semlat.formats.symbol_tables import GrowingTable, SymbolTable
from semlat.formats.transcripts import format_ctm, format_result, format_transcript
from semlat.lattice import Lattice
from semlat.lattice.core import REPLACEMENTS

logger = logging.getLogger(__name__)


class FormattedLattice(NamedTuple):
    id: str
    data: bytes
    is_rejected: bool = False
    file: str = ""
    """The lattice's source file, for error messages."""
    replacement_count: int | None = None
    """None if hotwords were not applied."""


def count_replacements(outcome: object) -> int | None:
    """Return the hotword replacements in a lattice, formatted or not; None if none were sought."""
    if isinstance(outcome, Lattice) and REPLACEMENTS in outcome.metadata:
        return len(outcome.metadata[REPLACEMENTS])
    return outcome.replacement_count if isinstance(outcome, FormattedLattice) else None


class Formatter:
    """Converts lattices to the bytes of one output format.

    Args:
        words: The word ids for Kaldi and k2 output. With None, a new table is built.
        nbest_size: The maximum length of an N-best list.
        frame_shift: Seconds per frame, or None for Kaldi's default.
    """

    def __init__(
        self,
        format: OutputFormat,
        words: SymbolTable | None,
        nbest_size: int,
        frame_shift: float | None,
    ) -> None:
        format.check_lattice_format()
        # A token table described the input. The words that were joined from it need new ids.
        self.table = None if words and words.has_pieces else words
        if self.table is None and (format.is_kaldi or format is OutputFormat.K2):
            self.table = GrowingTable()
        self.format = format
        self.frame_shift = frame_shift or DEFAULT_FRAME_SHIFT
        self._nbest_size = nbest_size
        self._has_warned = False

    @property
    def is_stateless(self) -> bool:
        """Whether a lattice's output is independent of earlier ones, so workers can format it."""
        is_whole_file = self.format is OutputFormat.K2 or self.format.is_subtitles
        return not is_whole_file and not isinstance(self.table, GrowingTable)

    def format_if_stateless(self, lattice: Lattice) -> FormattedLattice | Lattice:
        return self(lattice) if self.is_stateless else lattice

    def __call__(self, lattice: Lattice) -> FormattedLattice:
        try:
            self.check_lm_scores(lattice)
            data = self._select_encoder()(lattice)
            return FormattedLattice(
                lattice.id, data, lattice.is_rejected, lattice.file, count_replacements(lattice)
            )
        except InputError as error:
            raise error.add_location(lattice.file, utterance=lattice.id) from None

    def check_lm_scores(self, lattice: Lattice) -> None:
        """Raise InputError if the format would rank paths by acoustic scores alone."""
        if is_acoustic_only(lattice) and not self.format.has_separate_scores:
            raise InputError("the lattice has no LM scores; rescore it before ranking its paths")
        if is_acoustic_only(lattice) and self.format.is_kaldi and not self._has_warned:
            logger.warning("these lattices have no LM scores, so their graph costs are zero")
            self._has_warned = True

    def _select_encoder(self) -> Callable[[Lattice], bytes]:
        if self.format.is_kaldi and self.table:
            name = self.format.value
            write = kaldi_text.format_text if "text" in name else kaldi_binary.format_binary
            is_compact = "lattice" not in name
            return partial(
                write, table=self.table, frame_shift=self.frame_shift, is_compact=is_compact
            )
        encoders: dict[OutputFormat, Callable[[Lattice], bytes]] = {
            OutputFormat.TEXT: format_transcript,
            OutputFormat.JSONL: format_result,
            OutputFormat.CTM: format_ctm,
            OutputFormat.NBEST: partial(format_nbest, n=self._nbest_size),
            OutputFormat.SLF: format_slf,
            OutputFormat.SLF_NODES: partial(format_slf, placement="end-nodes"),
            OutputFormat.POCKETSPHINX: partial(format_slf, placement="start-nodes"),
            OutputFormat.OPENFST: partial(format_openfst, table=self.table),
        }
        return encoders[self.format]
