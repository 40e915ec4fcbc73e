"""Head-pose error, measured against a chessboard fixed to a model head."""
