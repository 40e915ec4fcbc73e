"""Export formats.

Each module has `write_export(survey, output_path, options)`. It returns the exported detections,
or None if the format does not list tracks.
"""

FORMATS = (
    *("csv", "individuals", "files", "associations"),
    *("camtrap-dp", "timelapse", "wildbook", "secr", "camtrapr"),
)
