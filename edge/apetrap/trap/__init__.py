"""The Raspberry Pi daemon, and access to its hardware."""
