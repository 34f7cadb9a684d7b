"""One module a file format. Each turns a stream into frames that are decoded on demand."""
