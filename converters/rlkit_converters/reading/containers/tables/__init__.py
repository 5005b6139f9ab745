"""What the converters of tables share. Modules that need polars are imported only once a table is found."""
