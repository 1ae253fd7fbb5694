"""The learners. Each takes a summary of the training rows and returns a model."""
