"""From a model's signals to a convolved first-level design."""
