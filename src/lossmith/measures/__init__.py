"""`Metric` and `Objective`, and the decorators that make them."""
