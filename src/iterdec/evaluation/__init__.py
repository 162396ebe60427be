"""Scores, and where a model goes wrong."""
