"""The commands of `hubbub timeline`, and the files that they read."""
