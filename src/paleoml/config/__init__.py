"""The settings of `params.yaml`."""
