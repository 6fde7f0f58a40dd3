"""The feature maps that a `Tabular` space composes, each with its start, priors and pullback."""
