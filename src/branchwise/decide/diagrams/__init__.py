"""Influence diagrams, solved by variable elimination.

`relevance` finds what each decision needs to see, and an order in which to settle them. `cliques`
arranges the eliminations as a junction tree, so that `propagation` repeats none of them. Decisions
that rely on each other under limited memory are settled together, in `knots`.
"""
