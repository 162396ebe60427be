"""Search for one step's output, over any of our networks."""
