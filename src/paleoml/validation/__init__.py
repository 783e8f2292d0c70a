"""Run quality rules as a Great Expectations suite."""
