"""Files, named data sets and column encoding."""
