"""From samples to lattices or commands, with PocketSphinx."""

from functools import partial

from semlat.arrays import Floats
from semlat.frontends.sphinx import SAMPLE_RATE, SphinxRecogniser
from semlat.lattice import Lattice
from semlat.phonetics.pronunciations import load_pronunciations
from semlat.pipeline.backends.base import Backend
from semlat.pipeline.rescorer import Rescorer
from semlat.recognition.sphinx import SphinxCommandRecogniser
from semlat.tokens.oov_words import warn_of_oov_words
from semlat.workspaces import WorkspacePool


class SphinxBackend(Backend):
    """A grammar with free text, or a soft one, is left for rescoring to apply to the lattice."""

    sample_rate = SAMPLE_RATE
    applies_lm = False

    def __init__(self, rescorer: Rescorer) -> None:
        lexicon = {}
        self._recogniser = None
        if recogniser := rescorer.grammar:
            pronounce = load_pronunciations()
            lexicon = {word: pronounce(word) for word in recogniser.grammar.unrestricted.vocabulary}
            warn_of_oov_words([word for word in lexicon if not lexicon[word]], "PocketSphinx")
            if not recogniser.needs_lm:
                self._recogniser = SphinxCommandRecogniser(recogniser.grammar, recogniser.options)
        self.applies_grammar = self._recogniser is not None
        self._general_passes = WorkspacePool(partial(SphinxRecogniser, lexicon))
        self._rescorer = rescorer.with_settings(grammar=None)

    def prepare_target(self, target: str | None) -> None:
        with self._general_passes.acquire():
            if self._recogniser:
                self._recogniser.with_target(target)

    def decode_samples(
        self, samples: Floats, id: str, target: str | None, is_part: bool
    ) -> list[Lattice]:
        with self._general_passes.acquire() as general_pass:
            lattice = general_pass(samples, id)
        if self._recogniser is None:
            return [lattice]
        transcript = self._rescorer(lattice).lattice
        apply_sources = self._rescorer.apply_user_sources if self._rescorer.user_sources else None
        return [self._recogniser.with_target(target)(samples, lattice, transcript, apply_sources)]
