"""The pipeline behind the Auto estimators: find copies, split, encode, tune, choose, solve, calibrate."""
