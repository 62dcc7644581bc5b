"""Finished runs, read back: comparisons, the papers' tables and figures, and the clip report."""
