"""Questions put to the text that a store keeps."""
