"""Build a labeled, grouped data set from a source and a modality."""
