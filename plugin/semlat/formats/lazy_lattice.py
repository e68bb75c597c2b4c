"""Lattices that are located in a file but not yet parsed, so that workers can parse them."""

from collections.abc import Callable
from dataclasses import dataclass

from semlat.errors import InputError
from semlat.formats.symbol_tables import SymbolTable
from semlat.lattice import Lattice


@dataclass(frozen=True)
class LazyLattice:
    id: str
    parse: Callable[[SymbolTable | None], Lattice]
    """Picklable, and bound to the lattice's bytes. The symbol table is too large to bind too."""
    file: str = ""


LatticeEntry = LazyLattice | Lattice | InputError


def parse_entry(entry: LatticeEntry, table: SymbolTable | None = None) -> Lattice | InputError:
    """Parse a LazyLattice, returning any InputError. Other entries are returned unchanged."""
    if not isinstance(entry, LazyLattice):
        return entry
    try:
        return entry.parse(table).with_fields(id=entry.id, file=entry.file)
    except InputError as error:
        return error.add_location(entry.file, utterance=entry.id)
