"""Files, settings, the index, the embedder and the model client."""
