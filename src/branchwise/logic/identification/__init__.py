"""Finding which of some hypotheses is true, by tests, at the least expected cost."""
