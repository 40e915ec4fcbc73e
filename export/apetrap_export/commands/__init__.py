"""Offline commands, registered with the `apetrap` CLI through entry points."""
