"""Retrieve-and-delve: an A* stack decoder."""
