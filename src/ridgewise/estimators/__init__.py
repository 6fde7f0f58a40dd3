"""The public fronts: they validate, call down and keep the results."""
