"""For working on the project itself: timing, a scripted server and the record of what ships."""
