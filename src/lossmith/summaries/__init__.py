"""What is kept of the rows, in forms that merge: moments, sorted values and counts."""
