"""Import cards and other projects into a project, and clear synced cards."""
