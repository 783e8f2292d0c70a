"""Estimators, search, calibration and export, shared by all modalities."""
