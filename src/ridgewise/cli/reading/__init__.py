"""Table files to typed Arrow tables.

`sources` splits a file into cells, `columns` decides what each column holds, `spellings` parses the cells,
and `table` puts the three together.
"""
