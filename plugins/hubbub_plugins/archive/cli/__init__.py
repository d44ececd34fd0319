"""The commands of `hubbub danmaku`."""
