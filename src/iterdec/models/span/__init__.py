"""The default model, which copies whole spans of its input."""
