"""Plyusnin et al. (2008), Automated 3D phenotype analysis using data mining."""
