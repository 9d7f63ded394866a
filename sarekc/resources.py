"""Finds the folders that ship with the compiler but lie at the top of the repository."""

from pathlib import Path


def resource_folder(name: str) -> Path:
    """A wheel holds `grammar/` and `templates/` inside the package; a checkout holds them beside it."""
    package = Path(__file__).parent
    inside = package / name
    return inside if inside.is_dir() else package.parent / name
