"""From a table to a log: which columns make which field, read a block of rows at a time."""
