"""Who wants to know of a miss in the disk cache. Importing this does not load Numba."""

from collections.abc import Callable

# Each is called with the routine's signature as text, just before that is compiled.
listeners: list[Callable[[str], None]] = []
