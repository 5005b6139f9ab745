"""Arrow and Parquet files, and blocks of cells from any table."""
