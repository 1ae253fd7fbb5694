"""Scores and models, written where they are needed: files, SQL tables and SQL text."""
