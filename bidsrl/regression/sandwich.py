"""The robust covariance of a fitted linear, logistic or mixed model."""

import numpy as np

from bidsrl.regression.gaussian import Gaussian
from bidsrl.regression.robust import GroupSandwich, RowSandwich, Sandwich
from bidsrl.regression.rows import Likelihood


def sandwich_at(likelihood: Likelihood, parameters: np.ndarray) -> Sandwich:
    """Take the groups as independent, and assume nothing about the rows within one."""
    rows = likelihood.rows
    fit = likelihood.linearised(parameters)
    root = np.sqrt(np.maximum(fit.weights, 1e-300))
    if len(rows.starts) == rows.counts.sum() and not rows.z.size:
        design = rows.x * root[:, None]
        sandwich = RowSandwich(design, design @ fit.coefficients + fit.errors / root)
        sandwich.to_coefficients = rows.to_fixed @ sandwich.to_coefficients
        if isinstance(likelihood, Gaussian) and len(np.unique(rows.y)) == 2:
            # A group in which a rare event never happens has no spread, and would look like certainty.
            sandwich.least_variance = fit.errors @ fit.errors / (len(design) - design.shape[1])
        return sandwich

    p = rows.x.shape[1]
    products = rows.cross_products(np.hstack([rows.x, rows.z]) * root[:, None])
    z_x = products[:, p:, :p]
    information = products[:, :p, :p] - z_x.mT @ fit.uncertainty @ z_x
    return GroupSandwich(fit.coefficients, rows.sums(rows.x * fit.errors[:, None]), information, rows.to_fixed)
