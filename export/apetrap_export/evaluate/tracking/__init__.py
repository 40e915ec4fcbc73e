"""Body-tracking accuracy and parameter tuning."""
