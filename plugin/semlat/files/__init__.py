"""Opening inputs and writing outputs atomically. A file name is never run as a command."""

from semlat.files.compression import ZIP_MAGIC, read_zip_members
from semlat.files.input_tracking import (
    check_not_input,
    compute_file_fingerprint,
    get_input_fingerprints,
    register_fingerprints,
    register_input,
    track_inputs,
)
from semlat.files.inputs import open_input, read_bytes, translate_read_errors
from semlat.files.outputs import open_output
from semlat.files.paths import (
    STANDARD_STREAM,
    PathLike,
    find_existing_file,
    get_cache_directory,
    get_display_name,
    iterate_paths,
    make_natural_sort_key,
    walk_files,
)
from semlat.files.text import open_text, read_all, read_text, select_encoding, wrap_text_stream

__all__ = [
    "STANDARD_STREAM",
    "ZIP_MAGIC",
    "PathLike",
    "check_not_input",
    "compute_file_fingerprint",
    "find_existing_file",
    "get_cache_directory",
    "get_display_name",
    "get_input_fingerprints",
    "iterate_paths",
    "make_natural_sort_key",
    "open_input",
    "open_output",
    "open_text",
    "read_all",
    "read_bytes",
    "read_text",
    "read_zip_members",
    "register_fingerprints",
    "register_input",
    "select_encoding",
    "track_inputs",
    "translate_read_errors",
    "walk_files",
    "wrap_text_stream",
]
