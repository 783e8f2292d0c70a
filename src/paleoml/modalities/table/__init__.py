"""Tables of measurements, with one row per sample."""
