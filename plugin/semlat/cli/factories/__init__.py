"""Building the library's objects from command-line options."""
