"""The one grammar model: reading it, compiling it, and what follows from it."""
