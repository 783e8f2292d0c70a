"""The DVC stages, and the files that they exchange."""
