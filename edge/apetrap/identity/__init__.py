"""Individual recognition: embeddings, classifiers, calibration and the bundle."""
