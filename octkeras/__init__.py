"""Retinal OCT classification that knows when not to trust itself."""

__version__ = "0.1.0"
