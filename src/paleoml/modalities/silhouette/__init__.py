"""Outline drawings and silhouettes, such as those of tracks."""
