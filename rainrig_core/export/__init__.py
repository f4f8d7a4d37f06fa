"""Export of a run in standard dataset formats, and of a model as ONNX."""
