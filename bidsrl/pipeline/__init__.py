"""The steps of the two analysis levels."""
