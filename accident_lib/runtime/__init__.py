"""What the top level stands on: cache keys, source tracking, child processes and earlier formats."""
