"""Find the minimum of a problem, by the method that suits the shape of its loss."""

from lossmith.models.linear.solvers.auto import solve
from lossmith.models.linear.solvers.solution import Solution

__all__ = ["Solution", "solve"]
