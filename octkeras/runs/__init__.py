"""Settings and the run folder. Nothing here imports TensorFlow."""
