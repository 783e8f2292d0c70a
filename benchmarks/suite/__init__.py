"""Other labs' data sets on true outer folds, beside textbook methods and AutoGluon."""

from benchmarks.suite.runner import add_options, main

__all__ = ["add_options", "main"]
