"""What `11_motion` takes for granted: tracked points, the cues of a collision in them, and the judge of those."""
