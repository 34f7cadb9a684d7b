"""Statistics on arrays, and the report that is built from them. Nothing here needs Keras."""
