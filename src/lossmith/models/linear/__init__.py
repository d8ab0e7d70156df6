"""Linear models for any objective."""
