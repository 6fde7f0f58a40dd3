"""Solvers, approximations and preconditioners, written over kernel operators."""
