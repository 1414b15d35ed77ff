"""Audio decoding, frame-level features and Gaussian mixture models of songs."""
