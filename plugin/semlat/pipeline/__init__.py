"""Running knowledge sources over lattices. Every interface comes through here."""

from semlat.pipeline.rescorer import Rescorer
from semlat.pipeline.sources import ArcScorer, Expander, PathScorer
from semlat.pipeline.weights import Weights

__all__ = ["ArcScorer", "Expander", "PathScorer", "Rescorer", "Weights"]
