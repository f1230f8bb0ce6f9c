"""What is built on the store: searching, spelling, suggestions and rescoring."""
