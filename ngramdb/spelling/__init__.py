"""What a typist may have meant: a noisy channel over any language model."""
