"""From samples to commands, with a model from `semlat learn`."""

from semlat.arrays import Floats
from semlat.errors import SemlatError
from semlat.frontends.hmm import HmmModel
from semlat.lattice import Lattice
from semlat.pipeline.backends.base import Backend
from semlat.pipeline.rescorer import Rescorer
from semlat.recognition.hmm import HmmRecogniser


class HmmBackend(Backend):
    """The grammar, or else a loop of the model's words, is the only language model."""

    applies_grammar = applies_lm = True

    def __init__(self, model: HmmModel, rescorer: Rescorer, use_lm: bool) -> None:
        if use_lm and rescorer.lm.model:
            raise SemlatError("a model from `semlat learn` takes a grammar, and no language model")
        self.sample_rate = model.features.sample_rate
        self._apply_sources = rescorer.apply_user_sources if rescorer.user_sources else None
        recogniser = rescorer.grammar
        keywords = recogniser.options.get_acoustic_keywords() if recogniser else {}
        self._recogniser = HmmRecogniser(
            model, recogniser.grammar if recogniser else None, **keywords
        )

    def prepare_target(self, target: str | None) -> None:
        self._recogniser.with_target(target)

    def decode_samples(
        self, samples: Floats, id: str, target: str | None, is_part: bool
    ) -> list[Lattice]:
        return [self._recogniser.with_target(target)(samples, id, self._apply_sources).lattice]
