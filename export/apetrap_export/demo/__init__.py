"""Synthetic photos and video for `apetrap demo` and the tests."""
