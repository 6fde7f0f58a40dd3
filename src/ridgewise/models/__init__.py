"""Fitted models as frozen values, one class for each kind, and the function that solves for them."""
