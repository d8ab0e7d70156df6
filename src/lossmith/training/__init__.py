"""Linear models for any objective, and honest measures of any model."""
