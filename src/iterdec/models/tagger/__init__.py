"""A model for large files: it labels each token of a source with what that token writes."""
