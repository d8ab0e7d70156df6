"""Score several metrics and models at once, in one call or batch by batch."""

from lossmith.evaluation.accumulator import Accumulator
from lossmith.evaluation.compare import compare
from lossmith.evaluation.evaluate import evaluate

__all__ = ["Accumulator", "compare", "evaluate"]
