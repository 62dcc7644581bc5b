"""What `11_motion` takes for granted: tracking points, and the cues of a collision in their tracks."""
