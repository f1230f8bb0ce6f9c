"""Questions put to a model: probabilities, scores, predictions, samples, classes and counts."""
