"""Error bounds, intervals and the posterior std."""
