"""Networks. They know ids and tensors, and no task, file or search."""
