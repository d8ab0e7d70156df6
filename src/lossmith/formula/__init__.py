"""What is declared about a loss, and how it becomes a graph."""
