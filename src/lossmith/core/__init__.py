"""What a metric is, how its input is read and checked, and the state that scores it."""
