"""The logarithm of the gamma function, and its derivatives.

Each is a polynomial below 3, an asymptotic form above, and a reflection for negative arguments.
"""

import math

from lossmith.engine.graph import Node, leads, polynomial, where
from lossmith.engine.operations import coefficients as fits
from lossmith.engine.operations.elementary import floor, log, log1p
from lossmith.engine.operations.table import Operation

_ROOT, _REST_OF_ROOT = 1.4616321449683622, 9.549995429965697e-17  # where digamma is 0


def _from_whole(x: Node) -> Node:
    """``|x|`` less the nearest whole number, exactly."""
    part = abs(x) - floor(abs(x))
    return where(part > 0.5, part - 1, part)


def _sine(r: Node) -> Node:
    """``sin(πr) / π``, for r within 1/2 of 0."""
    return r * polynomial(r * r, fits.SINC)


def _cotangent(r: Node) -> Node:
    """``π cot(πr)``."""
    return math.pi * _sine(0.5 - abs(r)) / _sine(r)


def _gammaln(x: Node) -> Node:
    a = abs(x)
    t = a - where(a < 1, 1, 2)  # below 1, it is gammaln(a + 1) - ln a
    near = t * where(a < 1, a, a - 1) * polynomial(t, fits.GAMMALN) - where(a < 1, log(a), 0)
    rest = (1 / a) * polynomial((1 / a) ** 2, fits.FAR_GAMMALN) + (math.log(2 * math.pi) - 1) / 2
    value = where(a < 3, near, (a - 0.5) * (log(a) - 1) + rest)
    return where(x < 0, -log(abs(_sine(_from_whole(x)))) - (log(a) + value), value)


def _digamma(x: Node) -> Node:
    a = where(x < 0, 1 - x, abs(x))
    gap = a - where(a < 1, _ROOT - 1, _ROOT) - _REST_OF_ROOT
    near = gap * polynomial(a - where(a < 1, 1, 2), fits.DIGAMMA) - where(a < 1, 1 / a, 0)
    far = log(a) - (1 / a) * (0.5 + (1 / a) * polynomial((1 / a) ** 2, fits.FAR_DIGAMMA))
    return where(a < 3, near, far) + where(x < 0, _cotangent(_from_whole(x)), 0)


def _polygamma(x: Node, order: int, far: tuple[float, ...]) -> Node:
    """Its size for order 1 or 2, at x or, if that is negative, at 1 - x."""
    a = where(x < 0, 1 - x, abs(x))
    steps = [(1 / (a + k)) ** (order + 1) for k in range(3)]
    w = 1 / (a + 3)
    return order * (steps[0] + steps[1] + steps[2]) + w**order * (
        order / 2 * w + polynomial(w * w, far)
    )


def _trigamma(x: Node) -> Node:
    value = _polygamma(x, 1, fits.FAR_TRIGAMMA)
    return where(x < 0, (1 / _sine(_from_whole(x))) ** 2 - value, value)


def _tetragamma(x: Node) -> Node:
    poles = 2 * _cotangent(_from_whole(x)) / _sine(_from_whole(x)) ** 2
    return where(x < 0, poles, 0) - _polygamma(x, 2, fits.FAR_TETRAGAMMA)


gammaln: Operation = Operation("gammaln", lambda f, x: (digamma(x),), _gammaln, scipy="gammaln")
digamma: Operation = Operation("digamma", lambda f, x: (trigamma(x),), _digamma, scipy="psi")
trigamma: Operation = Operation("trigamma", lambda f, x: (tetragamma(x),), _trigamma)
tetragamma: Operation = Operation("tetragamma", spelling=_tetragamma)  # only a second derivative


def _stirling_error(x: Node) -> Node:
    """``gammaln(x)`` less Stirling's approximation, whose terms would swamp it for a large x."""
    w = 1 / x
    series = 1 / 12 - w**2 * (1 / 360 - w**2 * (1 / 1260 - w**2 * (1 / 1680 - w**2 / 1188)))
    near = gammaln(x) - (x - 0.5) * log(x) + x - math.log(2 * math.pi) / 2
    return where(leads(x, 20), w * series, near)


def _log_rising(x: Node, n: Node) -> Node:
    """``ln(Γ(x + n) / (Γ(x)·xⁿ))``, which falls to 0 as x grows."""
    return (x + n - 0.5) * log1p(n / x) - n + (_stirling_error(x + n) - _stirling_error(x))


Operation("stirling_error", plain=_stirling_error)
Operation("log_rising", plain=_log_rising)
