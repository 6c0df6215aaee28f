"""Diagrams and Markov models: `python -m benchmarks.diagrams [pigs] [made_up] [markov]`."""

import pyagrum

from benchmarks.harness import duration, header, main, race, ratio, row
from branchwise import decide
from tests.decide import diagrams

N_DRAWS = 100_000


def contest(name, diagram):
    """pyAgrum starts from its built model, and branchwise from the diagram as written."""
    pyagrum.setNumberOfThreads(1)
    twin = diagrams.in_pyagrum(diagram)
    jobs = {
        "theirs": lambda: diagrams.solved_by_pyagrum(twin)["mean"],
        "ours": lambda: decide.solve(diagram),
    }
    times, results = race(jobs, seconds=1.0)
    theirs, ours = results.values()
    worth = f"{ours.value:.4f}" + " (not proved)" * (not ours.is_proved_best)
    speeds = *map(duration, times.values()), ratio(*times.values())
    row(name, *speeds, f"{theirs:.4f}", worth)


def start(title):
    header(title, "pyAgrum", "branchwise", "Faster by", "Its value", "Our value")


def pigs():
    start("Pig breeding")
    for n in (4, 7, 9, 11):
        contest(f"Full recall, {n} months", diagrams.pigs(n, "full"))
    for n in (51, 201):
        contest(f"Seeing its health, {n} months", diagrams.pigs(n, sees="H"))
    for n in (21, 51, 201):
        contest(f"Seeing the last test, {n} months", diagrams.pigs(n))


def made_up():
    start("Random, with full recall")
    for n_nodes, reach in ((30, None), (100, 4)):
        for seed in (101, 102):
            diagram = diagrams.random_diagram(seed, n_nodes, reach=reach)
            contest(f"{n_nodes} nodes, seed {seed}", diagram)
    for n_nodes, n_outcomes, n_causes in ((20, 4, 3), (12, 6, 3), (12, 8, 2)):
        diagram = diagrams.dense_diagram(101, n_nodes, n_outcomes, n_causes)
        contest(f"{n_nodes} nodes of {n_outcomes} outcomes and {n_causes} causes", diagram)


def markov():
    problem = decide.load("example:sicksicker")
    jobs = {
        "Solve, with the league table": lambda: decide.solve(problem).league_table,
        "Tornado of 8": lambda: decide.tornado(problem),
        "100,000 draws": lambda: decide.simulate(problem, N_DRAWS).league_table,
        "100,000 draws, and 21 points of acceptability and EVPI": lambda: decide.simulate(
            problem, N_DRAWS
        ).acceptability(),
    }
    header("Sick-Sicker", "Time")
    for name, seconds in race(jobs)[0].items():
        row(name, duration(seconds))


if __name__ == "__main__":
    main(pigs, made_up, markov)
