"""The run folder: its record, Parquet parts and journal."""
