"""Body tracking by background subtraction."""
