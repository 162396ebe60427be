"""A small program that moves two cursors over the source, found by search."""
