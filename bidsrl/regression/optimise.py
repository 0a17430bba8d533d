"""Minimise a deviance that has an exact gradient."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bidsrl.core.problems import InputError, refusal

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]

CONVERGED = 1e-12  # the fall in deviance that is still expected: the parameters are within a millionth of an SE
ACCEPTABLE = 1e-7  # the same, where rounding stops the search
FLAT = 1e-9  # a curvature, as a share of the largest
MOST_STEPS, MOST_HALVINGS, MOST_RESTARTS = 1000, 40, 5


class Minimum(NamedTuple):
    point: np.ndarray
    deviance: float
    curvature: np.ndarray


def derivatives(function: Callable[[np.ndarray], np.ndarray], point: np.ndarray) -> np.ndarray:
    """Central differences, with the parameter as the first axis."""
    steps = np.diag(1e-4 * np.maximum(np.abs(point), 1))
    slopes = [(function(point + step) - function(point - step)) / (2 * step.sum()) for step in steps]
    return np.array(slopes) if slopes else np.empty((0, *function(point).shape))


def hessian(objective: Objective, point: np.ndarray) -> np.ndarray:
    slopes = derivatives(lambda at: objective(at)[1], point)
    return (slopes + slopes.T) / 2


def standard_errors(curvature: np.ndarray) -> np.ndarray:
    """Columns whose outer products sum to the parameters' covariance. Directions that change nothing are left out."""
    sizes, directions = np.linalg.eigh(curvature)
    curved = sizes > FLAT * sizes.max(initial=0)
    return directions[:, curved] * np.sqrt(2 / sizes[curved])


def minimise(objective: Objective, start: np.ndarray) -> Minimum:
    """Descend, and check by the true curvature that the end is a minimum and not a saddle."""
    curvature = hessian(objective, start)
    for _ in range(MOST_RESTARTS):
        point, deviance = descend(objective, start, curvature)
        curvature, gradient = hessian(objective, point), objective(point)[1]
        sizes, directions = np.linalg.eigh(curvature)
        if sizes.min(initial=0) < -1e-6 * sizes.max(initial=1):
            start = point + 0.1 * directions[:, 0]
        elif gradient @ _inverse(curvature) @ gradient < ACCEPTABLE:
            return Minimum(point, deviance, curvature)
        else:
            start = point
    raise not_converged()


def descend(objective: Objective, point: np.ndarray, curvature: np.ndarray) -> tuple[np.ndarray, float]:
    """BFGS from a known curvature, so that a refit to nearly the same data takes only a few steps."""
    (value, gradient), inverse = objective(point), _inverse(curvature)
    for _ in range(MOST_STEPS):
        step = -inverse @ gradient
        if (expected := -step @ gradient) < CONVERGED:
            return point, value
        step *= min(1, max(1, np.abs(point).max()) / np.abs(step).max())
        for _ in range(MOST_HALVINGS):
            new_value, new_gradient = objective(point + step)
            if new_value <= value + 1e-4 * step @ gradient + 1e-13 * abs(value):
                break
            step /= 2
        else:
            break
        point, change, value, gradient = point + step, new_gradient - gradient, new_value, new_gradient
        if (bend := step @ change) > 0:
            projection = np.eye(len(point)) - np.outer(step, change) / bend
            inverse = projection @ inverse @ projection.T + np.outer(step, step) / bend
        else:
            inverse = _inverse(hessian(objective, point))
    if expected < ACCEPTABLE:
        return point, value
    raise not_converged()


def _inverse(curvature: np.ndarray) -> np.ndarray:
    """Made positive definite, so that every step leads downhill."""
    sizes, directions = np.linalg.eigh(curvature)
    return directions / np.maximum(np.abs(sizes), FLAT * np.abs(sizes).max(initial=1e-12)) @ directions.T


def not_converged() -> InputError:
    remedy = "Use fewer random slopes, and check that the terms do not predict the outcome perfectly."
    return refusal("The fit did not converge.", remedy)
