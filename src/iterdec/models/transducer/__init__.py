"""A small model for few, short pairs, which moves a cursor over the source as it writes."""
