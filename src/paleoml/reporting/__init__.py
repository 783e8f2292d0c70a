"""Figures, HTML reports, and the metrics and plot files that DVC reads. No score is computed."""
