"""Built-in types: grammar files for each language, and the functions that give their values."""
