"""The bundled plugins. They use only the public API, and never each other."""
