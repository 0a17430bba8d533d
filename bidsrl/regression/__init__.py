"""Formulas, and the linear, logistic and mixed models that they describe."""
