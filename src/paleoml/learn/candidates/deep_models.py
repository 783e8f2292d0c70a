"""The track and bone-mark papers' networks, whose definitions in `learn.deep` the papers share."""

from paleoml.learn.candidates import dense_head, fine_tuning, maml, stacking, track_cnn

SPECS = (track_cnn.SPEC, dense_head.SPEC, stacking.SPEC, fine_tuning.SPEC, maml.SPEC)
