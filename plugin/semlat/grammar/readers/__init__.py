"""One reader per grammar notation. Each produces a `Definition`."""
