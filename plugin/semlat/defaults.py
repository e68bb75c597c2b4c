"""Defaults that both the Python API and the command line's help state."""

DEFAULT_ENCODING = "utf-8-sig"
DEFAULT_FRAME_SHIFT = 0.01
DEFAULT_K2_FRAME_SHIFT = 0.04
DEFAULT_MAX_ARCS = 1_000_000
DEFAULT_BEAM = 7.0
DEFAULT_BONUS = 2.0
MAX_BONUS = 100
DEFAULT_THRESHOLD = 0.5
DEFAULT_TOLERANCE = 5.0
DEFAULT_CTC_FRAME_SHIFT = 0.02
DEFAULT_MODEL = "pocketsphinx"
DEFAULT_SAMPLE_RATE = 16_000
DEFAULT_NBEST_SIZE = 20
DEFAULT_HISTORY_TOKENS = 64
DEFAULT_DENSITY = 20.0
DEFAULT_PHONE_ERROR_RATE = 0.25

TOTALS_BEAM = 12.0
"""The beam for applying an LM to a lattice that is converted to a format with one score."""
GC_THRESHOLD = 200_000
"""Numba allocates millions of long-lived objects. Collecting them doubles the start-up time."""
DEFAULT_PAUSE_SECONDS = 1.0
