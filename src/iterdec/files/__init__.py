"""Reading and writing users' pairs, traces and tables."""
