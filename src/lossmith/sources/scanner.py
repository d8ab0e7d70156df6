"""The kernel that checks a block of CSV and reads its numbers, in one pass over the bytes.

It is compiled from the text of this file. It takes only what has a single reading, and gives up on
a block with anything else, which leaves every judgement and message to the general reader.
"""

from typing import Any

import numpy as np

MAX_POWER = 250
NO_MARK = 256

_NEWLINE, _RETURN, _QUOTE, _PLUS, _MINUS, _LOWER_E, _UPPER_E = b'\n\r"+-eE'
# Unsigned positions spare each look-up the test for a negative index.
_0, _1, _9, _10, _ZERO = map(np.uint64, (0, 1, 9, 10, ord("0")))
_FULL, _EXACT, _LOW_BITS = map(np.uint64, (10**18, 2**53, 2**11 - 1))
_SPLITTER, _DOUBT = 2.0**27 + 1, 2.0**-90


def kernel(text: Any, slots: Any, marks: Any, tens: Any, out: Any, separator: int) -> int:
    """Fill ``out[slots[column], row]``, and give the number of rows, or 0 on giving up.

    ``text`` ends with a newline, which stops every loop. A column with a negative slot is skipped.
    ``tens[MAX_POWER + n]`` is 10**n as the sum of two floats.
    """

    def digit(position: Any) -> Any:
        return np.uint64(text[position]) - _ZERO

    def halves(x: float) -> tuple[float, float]:
        big = x * _SPLITTER
        top = big - (big - x)
        return top, x - top

    def nearest(digits: Any, power: int) -> float:
        """The float nearest to digits × 10**power, or NaN if that is too close to call."""
        if digits <= _EXACT and -22 <= power <= 0:  # both are exact, so it rounds once
            return float(np.int64(digits) / tens[MAX_POWER - power, 0])
        if abs(power) > MAX_POWER:
            return np.nan
        low = digits & _LOW_BITS if digits > _EXACT else _0
        high, ten = float(digits - low), tens[MAX_POWER + power, 0]
        product: float = high * ten
        a, b = halves(high)
        c, d = halves(ten)
        rest = ((a * c - product) + a * d + b * c) + b * d  # Dekker's exact error of a product
        rest += float(low) * ten + float(digits) * tens[MAX_POWER + power, 1]
        below, above = product + (rest - product * _DOUBT), product + (rest + product * _DOUBT)
        return below if below == above else np.nan

    at, row, last = _0, 0, len(slots) - 1
    while at < np.uint64(len(text)):
        if row == out.shape[1]:
            return 0
        for column in range(len(slots)):
            slot, byte = slots[column], text[at]
            if slot >= 0:
                negative = byte == _MINUS
                at += np.uint64(negative | (byte == _PLUS))
                start, digits, power = at, _0, 0
                while digit(at) <= _9 and digits < _FULL:
                    digits = digits * _10 + digit(at)
                    at += _1
                if at == start:
                    return 0
                if text[at] == marks[column]:
                    at += _1
                    start = at
                    while digit(at) <= _9 and digits < _FULL:
                        digits = digits * _10 + digit(at)
                        at += _1
                    power = int(np.int64(start) - np.int64(at))
                if text[at] == _LOWER_E or text[at] == _UPPER_E:
                    sign = text[at + _1]
                    at += _1 + np.uint64((sign == _MINUS) | (sign == _PLUS))
                    start, exponent = at, 0
                    while digit(at) <= _9 and exponent < 1000:
                        exponent = exponent * 10 + int(np.int64(digit(at)))
                        at += _1
                    if at == start:
                        return 0
                    power += -exponent if sign == _MINUS else exponent
                value = nearest(digits, power)
                if value != value:
                    return 0
                out[slot, row] = -value if negative else value
            elif byte == _QUOTE:
                while text[at] == _QUOTE:  # a doubled quote closes and opens again
                    at += _1
                    while text[at] != _QUOTE:
                        if text[at] == _NEWLINE or text[at] == _RETURN:
                            return 0
                        at += _1
                    at += _1
            else:
                while byte != separator:
                    if byte <= _QUOTE and (byte in (_NEWLINE, _RETURN, _QUOTE)):
                        break
                    at += _1
                    byte = text[at]
            if text[at] != (_NEWLINE if column == last else separator):
                return 0
            at += _1
        row += 1
    return row
