"""Search within a step, and the loop across steps."""
