"""The engine: compiled split search and partitioning, shared by every learner.

`state` describes the arrays that the other modules pass around, and is the place to start.
"""
