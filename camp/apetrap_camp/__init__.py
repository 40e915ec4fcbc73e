"""Laptop tools: sync cards into a project, review its tracks and export the results."""

import apetrap  # noqa: F401  (sets environment variables that libraries read at import)
