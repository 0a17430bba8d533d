"""A finding under other regressors, and the neural comparison of models."""
