"""Sandwich standard errors that hold their level when few rows bear on a coefficient.

The plain sandwich takes each row's residual for its noise. But a fit bends towards the rows of a
thin category, and a handful of residuals says little about their spread. So each residual is
enlarged by its leverage (HC3), the variance is drawn up towards that which all the rows' residuals
imply, and Student's t has the degrees of freedom of the rows that bear on the coefficient.
"""

import numpy as np

from lossmith.inputs.columns import Array
from lossmith.models.linear.design import Design

_LEAST_FREEDOM = 2.5
_BORROWED_ROWS = 10.0  # what the other rows' spread counts for, beside a coefficient's own rows
_BLOCK_CELLS = 1 << 18


def sandwich(
    design: Design, kept: list[int], inverse: Array, reported: Array, pulls: Array, bends: Array
) -> tuple[Array, Array]:
    """The standard errors and degrees of freedom of ``reported @ theta``. NaN where too thin.

    Args:
        design: The features.
        kept: The design's columns that theta has, for each raw score in turn.
        inverse: The inverse of the Hessian in theta.
        reported: A row for each coefficient.
        pulls: Each row's weighted gradient in its raw scores.
        bends: Each row's weighted Hessian in them, as a matrix.
    """
    width = pulls.shape[1]
    scale = np.abs(reported).max(axis=1)  # so that no fourth power overflows
    effects = (reported / scale[:, None] @ inverse).reshape(-1, len(kept))
    inverse = inverse.reshape(-1, len(kept))
    own, expected, squares = np.zeros((3, len(reported)))
    spread = curvature = 0.0
    step = _BLOCK_CELLS // len(effects) + 1
    for span, block in design.blocks():
        for start in range(0, len(block), step):
            part = slice(start, start + step)
            x, pull, bend = block[part][:, kept], pulls[span][part], bends[span][part]
            weight = design.weights[span][part]
            reach = (x @ inverse.T).reshape(len(x), width, len(kept), width)
            leverage = np.einsum("nvw,nvw->n", np.einsum("nvkw,nk->nvw", reach, x), bend) / width
            room = np.maximum(1 - leverage, 1e-3)
            effect = (x @ effects.T).reshape(len(x), -1, width)
            own += np.square(np.einsum("ncw,nw->nc", effect, pull / room[:, None])).sum(axis=0)
            # A row's share of the variance, if its squared gradient is in step with its curvature.
            shares = np.abs(np.einsum("ncw,ncw->nc", effect @ bend, effect)) * weight[:, None]
            expected += shares.sum(axis=0)
            squares += np.square(shares).sum(axis=0)
            spread += np.square(pull).sum(axis=1) @ (1 / room)
            curvature += np.abs(np.trace(bend, axis1=1, axis2=2)) @ weight
    freedom = expected**2 / squares - 1
    shortfall = np.maximum(expected * spread / curvature - own, 0)
    variance = own + shortfall * _BORROWED_ROWS / (_BORROWED_ROWS + freedom)
    return np.where(freedom >= _LEAST_FREEDOM, scale * np.sqrt(variance), np.nan), freedom
