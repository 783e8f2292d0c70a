"""Lallensack et al. (2022), a network that tells theropod from ornithischian tracks."""
