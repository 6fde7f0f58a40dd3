"""Numba routines for stationary kernels. Each is serial and releases the GIL; the engine threads them.

Importing this package loads Numba, so small jobs never do.
"""
