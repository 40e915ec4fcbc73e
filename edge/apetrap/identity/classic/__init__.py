"""The recogniser of Loos and Kalyanasundaram, which needs no trained embedder."""
