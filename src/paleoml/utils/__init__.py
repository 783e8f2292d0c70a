"""General helpers that know nothing of fossils: array types, files, formatting, progress."""
