"""What is built on models and stores: scoring, classifying, searching, spelling and rescoring."""
