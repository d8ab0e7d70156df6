"""The library's messages, with Python's keywords respelled as the command's flags."""

import re
import shlex

_SPELT_ALIKE = (
    "baseline by ci cluster decimal encoding ignore_index item labels model multilabel nan_policy "
    "on per pos_label raw sheet side_by_side time time_ordered"
)
_FLAGS = {name: "--" + name.replace("_", "-") for name in _SPELT_ALIKE.split()} | {
    "groups": "--group",
    "predictions": "--pred-file",
    "sample_weight": "--weight",
    "y_pred": "--pred",
    "y_true": "--truth",
}
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ITEM = rf"{_QUOTED}|\.\.\.|[\w+-]+(?:\.\d+)?"
# Matched first and left alone, as the user's own words: quoted names, a metric with its
# parameters, and a function's parameter. A keyword in a path, as in y_pred.csv, does not match.
_KEYWORD = re.compile(
    rf"(?<!\w)(?:{_QUOTED})|\w+\([^()]*\)|parameter sample_weight|It has: [\w, ]+"
    rf"|(?<![\w/])(?P<name>{'|'.join(_FLAGS)})=(?P<value>\[(?:(?:{_ITEM})(?:, )?)*\]|{_ITEM})?"
    r"|(?<![\w/])(?P<bare>nan_policy|pos_label|sample_weight|y_pred|y_true)\b(?![./]\w)"
)


def with_flags(message: str) -> str:
    """Respell options, so that a suggested fix can be pasted into the shell.

    >>> with_flags("Pass labels=['low', 'high'] or raw=True.")
    'Pass --labels low,high or --raw.'
    >>> with_flags("f1 has no parameter 'x'. It has: raw, pos_label.")
    "f1 has no parameter 'x'. It has: raw, pos_label."
    """
    return _KEYWORD.sub(_respell, message)


def _respell(match: re.Match[str]) -> str:
    name, value = match["name"] or match["bare"], match["value"]
    if name is None:
        return match[0]
    if name in ("raw", "multilabel", "side_by_side", "time_ordered") or value in (None, "[...]"):
        return _FLAGS[name]
    items = (item[1:-1] if item[0] in "'\"" else item for item in re.findall(_ITEM, value))
    return f"{_FLAGS[name]} {shlex.quote(','.join(items))}"
