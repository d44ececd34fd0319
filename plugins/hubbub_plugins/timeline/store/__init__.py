"""What is kept in Redis. All of it may be lost."""

from importlib.resources import files


def script(*names: str) -> str:
    return "".join((files(__package__) / "lua" / f"{name}.lua").read_text("utf-8") for name in names)
