"""Explanations of each utterance's transcript, and an HTML page that displays them."""
