"""`apetrap run` on files: scan them, plan the sources, process those, and report."""
