"""Error rates, their significance, and tuning."""
