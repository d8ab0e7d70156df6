"""What `to_torch` and `to_jax` share: a loss over tensors of any shape, and two ways to run it."""
