"""Find the minimum of a problem, by the method that suits the shape of its loss."""

from lossmith.training.solvers.auto import solve
from lossmith.training.solvers.solution import Solution

__all__ = ["Solution", "solve"]
