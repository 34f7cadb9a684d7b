"""Layers that say how far a classifier can be trusted, and the graph that joins them."""
