"""The paper's encoder-decoder Transformer."""
