"""Files, downloads, the vocabulary and batches."""
