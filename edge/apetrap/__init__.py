"""Recognise individual great apes by face on a camera trap."""

import os

__version__ = "0.4.0"

# ONNX Runtime and OpenCV read these variables once, at import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Silence the decoders: their messages omit the file name, which InputError includes.
os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
