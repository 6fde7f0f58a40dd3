"""Table files to cells.

`sources` splits a file into cells, with the help of the other modules, and `table` hands them to the parser
in `ridgewise.tables.parsing`.
"""
