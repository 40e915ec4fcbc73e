"""Offline tools: training, enrolment and evaluation."""

import apetrap  # noqa: F401  (disables onnxruntime's telemetry)
