"""A run as one ONNX file with the whole loop inside: writing it, and answering with it."""
