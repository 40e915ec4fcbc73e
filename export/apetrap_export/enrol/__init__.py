"""Build a bundle from labelled faces. Requires the `camp` extra, but not torch."""
