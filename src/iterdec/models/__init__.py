"""Networks. They know ids and tensors, and no task or search."""
