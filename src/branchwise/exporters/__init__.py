"""A model as a program, a query, a formula or a file for another tool, with the same answers."""
