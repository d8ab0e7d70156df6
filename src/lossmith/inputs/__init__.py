"""A user's data as columns and batches, and the rules for their values."""
