"""One file per suite. A new file that defines SUITE is found by its name, with nothing to register."""
