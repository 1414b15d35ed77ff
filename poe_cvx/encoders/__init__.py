"""Pretrained models that encode texts, images and sounds as vectors. Only networks.py imports PyTorch."""
