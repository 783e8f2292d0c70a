"""Load a bundle, predict with it, and explain its predictions. No training and no MLflow."""
