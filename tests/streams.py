"""A stream for each kind of state. The stored states were made of them, so none may change."""

from datetime import date

import numpy as np

import lossmith as ls
from support import close

ROWS = 48


def wave(step, *columns):
    cells = np.arange(1, ROWS * np.prod(columns, dtype=int) + 1).reshape(ROWS, *columns)
    return (cells**2 * step % 251 + 1) / 256


@ls.objective
def shortage(y, p):
    return np.where(y > p, 3.0, 1.0) * (y - p) ** 2


@ls.metric
def spread(y, p):
    return float(np.std(y - p))


Y, YES, KIND = 10 * wave(7), (wave(7) > 0.5) * 1, (3 * wave(7)).astype(int)
AMOUNTS = {name: Y + wave(step) - 0.4 for name, step in zip("abc", (11, 13, 17), strict=True)}
CHANCES = {"a": (wave(11) + wave(7)) / 2, "b": wave(13)}
LOGITS = {"a": wave(11, 3) + np.eye(3)[KIND] / 4, "b": wave(13, 3)}
NAMES, PLACE = np.array(["cat", "dog", "fish"]), np.arange(ROWS)
DAYS = np.array([date(2024, 1, 1 + k // 2) for k in range(ROWS)])
SHOPS = np.array(["north", "south", None] * 16)
GAPS = np.where(PLACE == 3, np.nan, Y)

# The metrics, the accumulator's options, the truth, the predictions, and the other roles.
STREAMS = {
    "moments": (["mae", "rmse", "r2", "max_error", shortage], {}, Y, AMOUNTS, {}),
    "outputs": (["mse", "r2"], {}, wave(7, 2), wave(11, 2), {"sample_weight": wave(19) * 2.0**200}),
    "medians": (["median_absolute_error", "mae"], {"nan_policy": "omit"}, GAPS, AMOUNTS, {}),
    "own metric": ([spread], {"ci": None}, Y, AMOUNTS["a"], {}),
    "preset": (None, {}, YES, CHANCES, {"sample_weight": wave(19)}),
    "two classes": (["f1", "brier"], {"pos_label": "dog"}, NAMES[YES], CHANCES["a"], {}),
    "class columns": (["log_loss", "roc_auc", "f1"], {"raw": True}, KIND, LOGITS, {}),
    "labels": (["accuracy", "f1(average=macro)"], {}, NAMES[KIND], NAMES[KIND[::-1]], {}),
    "groups": (["mae", "f1", "roc_auc"], {}, YES, CHANCES, {"by": [SHOPS, PLACE % 2]}),
    "dated groups": (["mae"], {"ci": None}, Y, AMOUNTS["a"], {"by": [DAYS[PLACE % 4]]}),
    "clusters": (["log_loss", "roc_auc"], {}, YES, CHANCES, {"cluster": (PLACE % 9).astype(str)}),
    "periods": (["mae"], {"baseline": "a"}, Y, AMOUNTS, {"time": DAYS}),
    "units": (["roc_auc", "brier"], {}, YES, CHANCES, {"per": PLACE % 6}),
}


def part(x, rows):
    if isinstance(x, dict):
        return {key: part(value, rows) for key, value in x.items()}
    return [part(each, rows) for each in x] if isinstance(x, list) else x[rows]


def blank(name):
    metrics, options, *_ = STREAMS[name]
    return ls.Accumulator(metrics, **options)


def feed(running, name, start=0, stop=ROWS, step=8):
    for first in range(start, stop, step):
        y, p, roles = part(list(STREAMS[name][2:]), slice(first, min(first + step, stop)))
        running.update(y, p, **roles)
    return running


def at_once(name, score=ls.evaluate, **more):
    metrics, options, y, p, roles = STREAMS[name]
    options = {key: value for key, value in options.items() if key != "baseline"}
    return score(y, p, metrics, **options, **roles, **more)


def assert_same(found, expected):
    assert found.notes == expected.notes
    for ours, theirs in zip(found.rows, expected.rows, strict=True):
        for field, value in theirs.items():
            assert ours[field] == (close(value, 1e-8, 1e-12) if type(value) is float else value)
