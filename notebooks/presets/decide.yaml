# What `make decide` runs: other predictions, without their videos.
chain: [decide]
read_videos: false
use_source: false
