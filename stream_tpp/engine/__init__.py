"""One partition's pipeline, and its snapshot."""
