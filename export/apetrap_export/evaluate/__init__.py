"""Accuracy measurements on labelled data."""
