"""Formulas and linear models."""
