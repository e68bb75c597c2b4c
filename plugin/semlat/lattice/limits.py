"""Pruning a lattice to an arc limit."""

import logging
import math
from collections.abc import Callable
from typing import TypeVar

from semlat.errors import InputError
from semlat.lattice.core import Lattice
from semlat.lattice.paths import prune

_Result = TypeVar("_Result")

_MAX_RETRY_BEAM = 16.0
_MIN_RETRY_BEAM = 0.05
_BEAM_REDUCTION_FACTOR = 0.7

logger = logging.getLogger(__name__)


def retry_with_smaller_beam(
    build: Callable[[float], _Result | None], initial_beam: float, utterance_id: str
) -> tuple[_Result, float | None]:
    """Call `build(beam)`, reducing the beam while it returns None (arc limit exceeded).

    Returns:
        The result and the reduced beam, which is None if `initial_beam` succeeded.

    Raises:
        InputError: If `build` also fails at a beam below `_MIN_RETRY_BEAM`.
    """
    beam = initial_beam
    while (result := build(beam)) is None:
        if beam < _MIN_RETRY_BEAM:
            cause = f"too many arcs lie on the best paths to fit the limit, at beam={beam:.3g}"
            raise InputError(cause, utterance=utterance_id)
        beam = min(beam * _BEAM_REDUCTION_FACTOR, _MAX_RETRY_BEAM)
    if beam == initial_beam:
        return result, None
    logger.warning("utterance %s is too dense, so it was cut to a beam of %.3g", utterance_id, beam)
    return result, beam


def prune_to_arc_limit(lattice: Lattice, max_arcs: int) -> Lattice:
    """Prune `lattice` until it has at most `max_arcs` arcs, and record the beam in `pruned_to`."""

    def try_beam(beam: float) -> Lattice | None:
        pruned = lattice if beam == math.inf else prune(lattice, beam)
        return pruned if pruned.num_arcs <= max_arcs else None

    pruned, beam = retry_with_smaller_beam(try_beam, math.inf, lattice.id)
    return pruned.with_pruning_beam(beam)
