"""Train the networks and export them to ONNX. Requires the `train` extra."""
