"""What the notebooks take for granted: decoding, models, caching, files, scoring and drawing.

Times are seconds from the first frame. Points and boxes (x1, y1, x2, y2) are fractions of the upright
picture, y down. Sizes are (width, height) in pixels. Colour images are RGB.
"""

TYPES = ("head-on", "rear-end", "sideswipe", "single", "t-bone")
FORMAT_VERSION = 1  # of runs and caches; see docs/outputs.md
