"""The ways to run a lowered graph: compiled kernels, NumPy arrays and torch tensors."""
