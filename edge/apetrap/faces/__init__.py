"""Face detection, tracking, alignment, pose and quality."""
