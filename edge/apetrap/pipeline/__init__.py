"""The pipeline from frames to stored tracks. frame_processor.py is the entry point."""
