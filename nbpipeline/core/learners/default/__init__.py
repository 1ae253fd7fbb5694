"""The default model: naive Bayes terms, weighted and corrected on rows that they did not see."""
