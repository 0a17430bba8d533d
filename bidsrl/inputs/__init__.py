"""All reading of users' files."""
