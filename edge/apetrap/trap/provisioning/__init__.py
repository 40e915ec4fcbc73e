"""Turn Raspberry Pi OS into a trap, through its root file system or its boot partition alone."""
