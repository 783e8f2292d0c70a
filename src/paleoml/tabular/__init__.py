"""Read tables as users save them. This package knows nothing of fossils."""
