"""Tests of audio decoding, features, mixtures and their cache."""
