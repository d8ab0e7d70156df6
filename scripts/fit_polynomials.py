"""Write the coefficients of the special functions: polynomials, each as short as will do."""

import textwrap
from pathlib import Path

from mpmath import mp

TARGET = Path(__file__).parents[1] / "src/lossmith/engine/operations/coefficients.py"
TOLERANCE = 6e-17

mp.dps = 120
ROOT = mp.findroot(mp.digamma, 1.46)


def mills(a):
    return mp.ncdf(-a) / mp.npdf(a)


def on_half_line(function):
    """(a + 5) times a function of a ≥ 0, as a function of t = (a - 5) / (a + 5)."""
    return lambda t: 10 / (1 - t) * function(5 * (1 + t) / (1 - t))


def of_square(function):
    return lambda w: function(mp.sqrt(w))


def far(function):
    return lambda w: function(1 / mp.sqrt(w))


def stirling(a):
    return a * (mp.loggamma(a) - (a - 0.5) * mp.log(a) + a - mp.log(2 * mp.pi) / 2)


NINTH = [0, mp.mpf(1) / 9]
FITS = {
    "MILLS": ("(a + 5) Q(a) / pdf(a), in (a - 5) / (a + 5)", on_half_line(mills), [-1, 1]),
    "EXCESS": (
        "(a + 5) (pdf(a) / Q(a) - a), in (a - 5) / (a + 5)",
        on_half_line(lambda a: 1 / mills(a) - a),
        [-1, 1],
    ),
    "ERF": (
        "-ln erfc(x) / x, in x up to 6, as closely as erf needs it",
        lambda x: -mp.log(mp.erfc(x)) / x,
        [0, 6],
        lambda x: x * mp.erfc(x) / mp.erf(x),
    ),
    "ARCTAN": ("arctan(x) / x, in x² up to 1", of_square(lambda x: mp.atan(x) / x), [0, 1]),
    "SINC": ("sin(πx) / (πx), in x² up to 1/4", of_square(mp.sincpi), [0, 0.25]),
    "GAMMALN": (
        "gammaln(2 + t) / (t (t + 1)), in t from -1 to 1",
        lambda t: mp.loggamma(2 + t) / (t * (t + 1)),
        [-1, 1],
    ),
    "DIGAMMA": (
        "digamma(2 + t) / (2 + t - its root), in t from -1 to 1",
        lambda t: mp.digamma(2 + t) / (2 + t - ROOT),
        [-1, 1],
    ),
    "FAR_GAMMALN": ("a (gammaln(a) - Stirling's formula), in 1 / a², a ≥ 3", far(stirling), NINTH),
    "FAR_DIGAMMA": (
        "a² (ln a - 1 / 2a - digamma(a)), likewise",
        far(lambda a: a * a * (mp.log(a) - 0.5 / a - mp.digamma(a))),
        NINTH,
    ),
    "FAR_TRIGAMMA": (
        "a trigamma(a) - 1 / 2a, likewise",
        far(lambda a: a * mp.psi(1, a) - 0.5 / a),
        NINTH,
    ),
    "FAR_TETRAGAMMA": (
        "-a² tetragamma(a) - 1 / a, likewise",
        far(lambda a: -a * a * mp.psi(2, a) - 1 / a),
        NINTH,
    ),
}


def fit(function, interval, weight=None):
    """Least squares at Chebyshev's points, of the relative error unless there is a weight."""
    low, high = interval
    points = [low + (high - low) * mp.cospi(mp.mpf(2 * k + 1) / 400) ** 2 for k in range(100)]
    rows = [(x, function(x), weight(x) if weight else 1 / function(x)) for x in points]
    target = mp.matrix([w * value for _, value, w in rows])
    for terms in range(8, 40):
        powers = mp.matrix([[w * x**k for k in range(terms)] for x, _, w in rows])
        coefficients = mp.lu_solve(powers.T * powers, powers.T * target)
        if mp.norm(powers * coefficients - target, mp.inf) < TOLERANCE:
            return [float(c) for c in coefficients]
    raise ValueError("No polynomial is close enough.")


if __name__ == "__main__":
    lines = ['"""Polynomials, lowest power first. Written by scripts/fit_polynomials.py."""', ""]
    for name, (meaning, *problem) in FITS.items():
        numbers = " ".join(f"{c!r}," for c in fit(*problem))
        body = textwrap.fill(numbers, 100, initial_indent="    ", subsequent_indent="    ")
        lines += [f"# {meaning}", f"{name} = (", body, ")  # fmt: skip"]
    TARGET.write_text("\n".join(lines) + "\n", encoding="utf-8")
