"""What runs apart from the nodes: ffmpeg, MediaMTX and the scoring of frames."""
