"""Timings beside other tools: python -m benchmarks.NAME. The peers are in the extra `peers`."""
