"""How recorders and editors save footage: streams, clocks, folders of frames, and finding them all."""
