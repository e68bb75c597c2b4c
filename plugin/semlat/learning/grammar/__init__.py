"""Learning grammars and their weights from examples."""
