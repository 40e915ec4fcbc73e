"""Commands that work on a project. Imports are lazy, to keep `apetrap --help` fast."""
