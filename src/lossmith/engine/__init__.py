"""Expression graphs and the back ends that run them. Nothing here knows what a loss is."""
