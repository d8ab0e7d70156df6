"""Measure lossmith against its peers, and print Markdown. Exit status 1: a target was missed."""

import argparse
import importlib
import pkgutil
import sys

from benchmarks import harness, topics

PACKAGES = [
    "lossmith",
    "numpy",
    "llvmlite",
    "scikit-learn",
    "torch",
    "torchmetrics",
    "jax",
    "optax",
    "scipy",
    "statsmodels",
    "glum",
    "lightgbm",
    "catboost",
    "rapidstats",
    "scoringrules",
    "utilsforecast",
    "polars",
    "duckdb",
]


def main():
    for topic in pkgutil.iter_modules(topics.__path__, f"{topics.__name__}."):
        importlib.import_module(topic.name)

    known = ", ".join(harness.SECTIONS)
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"{known} (default: all)")
    parser.add_argument("--rows", type=int, default=10_000_000, help="targets are for the default")
    parser.add_argument("--rounds", type=int, default=5, help="turns that each contender gets")
    parser.add_argument("--seed", type=int, default=0, help="for a section that draws its cases")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(harness.SECTIONS):
        parser.error(f"no section {', '.join(sorted(unknown))}; choose from {known}")

    settings = harness.Settings(options.rows, options.rounds, options.seed)
    print(harness.machine(PACKAGES))
    missed = sum(
        harness.print_section(harness.SECTIONS[name], settings)
        for name in options.sections or harness.SECTIONS
    )
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
