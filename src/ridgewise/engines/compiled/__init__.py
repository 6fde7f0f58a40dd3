"""Numba routines for stationary kernels. Each is serial and releases the GIL; the engine threads them.

Importing a routine loads Numba, so small jobs never do.
"""
