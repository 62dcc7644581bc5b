"""Models that run in this process. Importing these modules loads no torch; using them does."""
