"""ONNX conversion, quantisation, the predictor and the server."""
