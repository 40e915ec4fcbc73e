"""Identification at camp: cluster unknown tracks, enrol confirmed ones and reidentify."""
