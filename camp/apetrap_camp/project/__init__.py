"""The project directory and all SQL, one module per subject. See docs/formats.md."""
