"""TensorFlow set-up, pretrained backbones and transfer learning."""
