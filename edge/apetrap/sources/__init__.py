"""Readers of images and timestamped frames."""
