"""The name of every output, and safe writing."""
