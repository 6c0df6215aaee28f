"""One HTML file for a model or a problem, which needs no network."""
