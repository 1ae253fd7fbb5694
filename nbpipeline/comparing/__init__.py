"""Trying a change before it goes live: two pipeline files score the same rows, and are judged."""
