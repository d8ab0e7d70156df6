"""The scripts in examples/ run, and training on the custom loss pays in each framework."""

import re
import runpy
from pathlib import Path

import pytest
from scipy.stats import norm

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def cost(margin):
    """The expected loss of stocking this much above the mean, under standard normal noise."""
    short = (1 + margin**2) * norm.sf(margin) - margin * norm.pdf(margin)
    return 1 + margin**2 + 8 * short


@pytest.mark.parametrize(
    ("script", "frameworks"),
    [
        ("torch_network", ["torch"]),
        ("jax_network", ["jax"]),
        ("six_frameworks", ["lightgbm", "xgboost", "catboost", "sklearn", "torch", "jax"]),
    ],
)
def test_each_model_nears_the_least_possible_cost(script, frameworks, monkeypatch, capsys):
    for name in frameworks:
        pytest.importorskip(name)
    monkeypatch.syspath_prepend(EXAMPLES)
    runpy.run_path(str(EXAMPLES / f"{script}.py"), run_name="__main__")
    costs = re.findall(r"cost (\S+) with mse, (\S+) with", capsys.readouterr().out)
    assert len(costs) == len(frameworks)
    for usual, own in costs:
        assert float(usual) > 0.9 * cost(0)
        assert float(own) < 1.25 * cost(0.86)  # the 0.9 expectile of the noise
