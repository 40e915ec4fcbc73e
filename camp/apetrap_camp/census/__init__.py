"""Survey statistics derived from tracks: events, effort and the report."""
