"""From a preset to a finished run: planning the steps, executing their notebooks and starting servers."""
