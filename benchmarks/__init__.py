"""Timings beside the peers. Run `python -m benchmarks.NAME` on an otherwise idle machine."""
