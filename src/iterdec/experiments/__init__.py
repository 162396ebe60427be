"""Tables of results: the paper's, as data, and users' grids."""
