"""Closed-set and open-set identification accuracy."""
