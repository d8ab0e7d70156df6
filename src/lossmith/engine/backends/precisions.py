"""The constants behind the elementary functions, in float64 and in float32."""

from collections.abc import Sequence
from typing import NamedTuple

# Chebyshev fits (mpmath.chebyfit), lowest power first.
# (2 atanh(s) - 2s) / s³ as a polynomial in s², for |s| up to 3 - 2√2.
ATANH_TAIL = [
    0.666666666666667,
    0.39999999999899505,
    0.28571428625975487,
    0.2222221113479508,
    0.18182889125261723,
    0.15331721600556042,
    0.14616449685043406,
]
# The same for |s| up to 0.2012.
WIDER_ATANH_TAIL = [
    0.6666666666666666,
    0.40000000000008523,
    0.2857142856701462,
    0.2222222309164114,
    0.18181734246400322,
    0.1538900212516573,
    0.13207080082069364,
    0.13629110721861268,
]
# (e^r - 1 - r) / r², for |r| up to ln(2) / 2.
EXP_TAIL = [
    0.5,
    0.1666666666666667,
    0.04166666666666667,
    0.008333333333326141,
    0.0013888888888883752,
    0.00019841269874800493,
    2.4801587325533363e-05,
    2.7557255425746435e-06,
    2.7557273661348637e-07,
    2.510520637395701e-08,
    2.0914679376583935e-09,
]
# (e^r - 1) / r, for |r| up to ln(2) / 32.
SHORT_EXPM1 = [
    1.0000000000000007,
    0.5000000000000001,
    0.16666666664209706,
    0.041666666663595475,
    0.008333472974951229,
    0.0013889063440655327,
]
# (cosh(x) - 1) / x² as a polynomial in x², for |x| up to 0.75.
COSH_TAIL = [
    0.5,
    0.04166666666666665,
    0.0013888888888894074,
    2.48015872960584e-05,
    2.75573220313723e-07,
    2.0876025433715686e-09,
    1.156521003382576e-11,
]
# sinh(x) / x as a polynomial in x², for |x| up to ln(2) / 2.
SINH = [
    1.0,
    0.1666666666666668,
    0.008333333333319601,
    0.00019841269890047113,
    2.755724091857897e-06,
    2.5110037605963777e-08,
]


class Precision(NamedTuple):
    fraction: int  # bits
    bias: int  # of the exponent
    ordinary: int  # the largest exponent, of either sign, that the quick code takes
    root_half: int  # the bits of √½
    ln2_high: float  # short, so that its product with an exponent is exact
    ln2_low: float
    exp_range: tuple[float, float]  # beyond which e^x is 0 or infinite
    exp_tail: Sequence[float]
    short_expm1: Sequence[float]
    atanh_tail: Sequence[float]
    wider_atanh_tail: Sequence[float]
    cosh_tail: Sequence[float]
    sinh: Sequence[float]

    @property
    def rounder(self) -> float:
        """Adding it rounds to a whole number, and leaves that in the low bits."""
        return 1.5 * 2.0**self.fraction


PRECISIONS = {
    "double": Precision(
        fraction=52,
        bias=1023,
        ordinary=1000,
        root_half=0x3FE6A09E667F3BCD,
        ln2_high=float.fromhex("0x1.62e42feep-1"),
        ln2_low=float.fromhex("0x1.a39ef35793c76p-33"),
        exp_range=(-746.0, 710.0),
        exp_tail=EXP_TAIL,
        short_expm1=SHORT_EXPM1,
        atanh_tail=ATANH_TAIL,
        wider_atanh_tail=WIDER_ATANH_TAIL,
        cosh_tail=COSH_TAIL,
        sinh=SINH,
    ),
    "float": Precision(
        fraction=23,
        bias=127,
        ordinary=120,
        root_half=0x3F3504F3,
        ln2_high=float.fromhex("0x1.62e4p-1"),
        ln2_low=float.fromhex("0x1.7f7d1cp-20"),
        exp_range=(-104.0, 89.0),
        exp_tail=[
            0.500000001,
            0.166666667,
            0.041666465,
            0.00833331093,
            0.0013933641,
            0.000198909809,
        ],
        short_expm1=[1.0, 0.5, 1 / 6],  # for |r| up to ln(2) / 64
        atanh_tail=[0.666666663, 0.400003229, 0.28531778, 0.237665976],
        wider_atanh_tail=[0.666666663, 0.400003229, 0.28531778, 0.237665976],
        cosh_tail=[0.5, 0.041666679, 0.00138877906, 2.51134303e-05],
        sinh=[1.0, 0.166666668, 0.00833328354, 0.000199075693],
    ),
}
