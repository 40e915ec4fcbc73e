"""The trap's commands. Each imports heavy modules lazily, to keep --help fast."""
