"""The table of operations. Tracing, derivatives, lowering and folding all read it."""

from lossmith.engine.operations import careful, elementary, gamma, normal, trigonometric
from lossmith.engine.operations.table import OPERATIONS

__all__ = ["OPERATIONS", "careful", "elementary", "gamma", "normal", "trigonometric"]
