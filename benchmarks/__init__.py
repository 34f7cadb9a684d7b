"""Time every feature beside its peer or its floor. See `python -m benchmarks --help`."""
