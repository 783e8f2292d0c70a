"""Marques et al. (2025), PeerJ 13:e19116, doi:10.7717/peerj.19116: isolated theropod teeth."""
