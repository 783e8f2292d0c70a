"""The pretrained backbones, defined once over `Layers`, which Keras and ONNX implement."""
