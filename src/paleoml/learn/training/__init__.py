"""Splitting, search, ensembling, calibration, scoring and bundle export."""
