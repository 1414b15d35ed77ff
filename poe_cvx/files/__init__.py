"""File input and output: tables, archives, atomic writes and validation of output paths."""
