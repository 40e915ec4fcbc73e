"""User input about where traps were and when: the deployment sheet and clock corrections."""
