"""Readers for labelled data: photos, faces, MOT boxes and rotations."""
