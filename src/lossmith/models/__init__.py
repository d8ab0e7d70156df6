"""Estimators that train on any objective, and honest measures of any model."""
