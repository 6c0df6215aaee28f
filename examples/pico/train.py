"""Learn what an accelerometer is doing, and write the tree to activity.h.

    python train.py [RECORDING]

A recording is a table of raw readings taken 50 times a second, with the columns x, y, z and
activity. Without one, the readings are simulated.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

import branchwise as bw

WINDOW = 64  # Readings, as in main.c.
# For each activity: the direction of gravity, and the strength (in g) and rate (in Hz) of motion.
MOTIONS = {
    "lying": ((0, 0, 1), 0.0, 0),
    "standing": ((0, 1, 0), 0.0, 0),
    "walking": ((0, 1, 0), 0.35, 1.8),
    "running": ((0, 1, 0), 0.8, 2.8),
    "shaking": ((0.5, 0.5, 0.5), 1.2, 6),
}


def simulated(n_windows, seed=0):
    """Return what a 12-bit converter reads, if 1 g is a tenth of its range."""
    random, seconds, windows = np.random.default_rng(seed), np.arange(WINDOW)[:, None] / 50, []
    for activity in random.choice(list(MOTIONS), n_windows):
        gravity, strength, rate = MOTIONS[activity]
        swing = np.sin(2 * np.pi * (rate * random.uniform(0.8, 1.2) * seconds + random.random(3)))
        force = random.normal(gravity, 0.2) + strength * random.uniform(0.4, 1.3, 3) * swing
        counts = np.clip(2048 + 410 * random.normal(force, 0.03), 0, 4095).astype(int)
        windows.append(pl.from_numpy(counts, list("xyz")).with_columns(activity=pl.lit(activity)))
    return pl.concat(windows)


def features(readings):
    """Sum each window as main.c does. Whole numbers come out the same on any processor."""
    axes, window = pl.col("x", "y", "z"), pl.int_range(pl.len()) // WINDOW
    return (
        readings.group_by(window.alias("window"), maintain_order=True)
        .agg(
            axes.sum().name.prefix("level_"),
            axes.diff().abs().sum().name.prefix("motion_"),
            pl.col("activity").first(),
            is_usable=(pl.len() == WINDOW) & (pl.col("activity").n_unique() == 1),
        )
        .filter("is_usable")
        .drop("window", "is_usable")
    )


if __name__ == "__main__":
    table = features(bw.read(sys.argv[1]) if sys.argv[1:] else simulated(2000))
    X, y = table.drop("activity"), table["activity"]
    learner = bw.CARTClassifier(max_leaf_nodes=16)
    print(bw.evaluate(learner, X, y))
    source = bw.export(learner.fit(X, y), "c", name="activity", input_type="float")
    Path("activity.h").write_text(source)
