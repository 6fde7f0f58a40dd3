"""The one parser, from cells to values, whether they come from a file or from a data frame.

`inference` decides what a column holds, `reading` is the description of that which a model saves, `readers`
apply it, and `spellings` and `dates` know how single values are written.
"""
