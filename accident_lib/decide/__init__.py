"""What `32_decide` takes for granted: claims, grids, priors, and how runs are measured with and without labels.

SciPy and matplotlib are imported where they are used: `predict` loads these modules, and then needs neither.
"""
