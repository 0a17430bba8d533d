"""What a design matrix can estimate."""

from typing import NamedTuple

import numpy as np

# Of unit-length columns. Anything smaller is rounding, or would multiply a variance by over 10¹⁴.
SMALLEST_SINGULAR_VALUE = 1e-7
HIGH_VIF = 5


class Basis(NamedTuple):
    """An orthonormal basis of a design's columns: coefficients = to_coefficients @ (vectors.T @ data)."""

    vectors: np.ndarray
    to_coefficients: np.ndarray
    null: np.ndarray  # (column, direction): unit-length combinations of the scaled columns that vanish
    lengths: np.ndarray

    def estimates(self, contrast: np.ndarray) -> bool:
        scaled = contrast / self.lengths
        return bool(np.linalg.norm(scaled @ self.null) < 1e-6 * np.linalg.norm(scaled))


def basis(design: np.ndarray) -> Basis:
    """Columns are scaled first, so that the rank does not depend on their units."""
    lengths = np.linalg.norm(design, axis=0)
    lengths[lengths == 0] = 1
    scaled, wide = design / lengths, len(design) < design.shape[1]
    try:
        left, sizes, right = np.linalg.svd(scaled, full_matrices=wide)
    except np.linalg.LinAlgError:  # LAPACK's quick method now and then fails where many singular values are equal
        from scipy.linalg import svd

        left, sizes, right = svd(scaled, full_matrices=wide, lapack_driver="gesvd")
    rank = int((sizes > SMALLEST_SINGULAR_VALUE).sum())
    return Basis(left[:, :rank], right[:rank].T / sizes[:rank] / lengths[:, None], right[rank:].T, lengths)


def collinear(design: np.ndarray) -> np.ndarray:
    """Which columns are zero, or combinations of others."""
    return np.linalg.norm(basis(design).null, axis=1) > 1e-6


def independent_rows(matrix: np.ndarray) -> list[int]:
    """The rows that are not combinations of earlier ones."""
    kept: list[int] = []
    for row in range(len(matrix)):
        if not collinear(matrix[[*kept, row]].T).any():
            kept.append(row)
    return kept


def residuals(data: np.ndarray, design: np.ndarray) -> np.ndarray:
    vectors = basis(design).vectors
    return data - vectors @ (vectors.T @ data)


def variance_inflation(design: np.ndarray) -> np.ndarray:
    """1 / (1 − R²) of each column on the others; infinite where it is collinear. Centre the columns first."""
    found = basis(design)
    inflation = (found.to_coefficients**2).sum(axis=1) * found.lengths**2
    return np.where(collinear(design), np.inf, inflation)
