"""Estimating a learning model's parameters."""
