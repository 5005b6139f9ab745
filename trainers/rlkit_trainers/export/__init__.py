"""A policy as a file that runs without rlkit-data: a `torch.export` program, or ONNX."""
