"""The input types that paleoml reads, which users call kinds. See `protocols` and `registry`."""
