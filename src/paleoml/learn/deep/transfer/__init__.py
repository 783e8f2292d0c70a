"""Transfer learning on images: heads over frozen backbones, fine-tuning, stacking and MAML."""
