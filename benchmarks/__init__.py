"""Measurements for docs/benchmarks.md. `make bench` runs them all; `make bench ONLY=grid` one."""
