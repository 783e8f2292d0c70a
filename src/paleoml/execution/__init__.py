"""Worker processes, Dask, and the content-addressed result cache."""
