"""A REST API and a page over one predictor. It needs the `serve` extra, and no TensorFlow."""
