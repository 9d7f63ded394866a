"""Renders `STEM_TARGET_launcher.h` from a template that extends `templates/host/launcher_base.h.jinja`."""

from sarekc.backends.templates import environment
from sarekc.host.header.quoting import comment_text, string_literal
from sarekc.host.header.text import Header


def render_launcher(header: Header, target: str, **values: object) -> str:
    """The template is `host/TARGET/launcher.h.jinja`."""
    return environment().get_template(f"host/{target}/launcher.h.jinja").render(
        target=target,
        stem=header.stem,
        header=header,
        guard=f"{header.guard.removesuffix('_H')}_{target.upper()}_LAUNCHER",
        comment=comment_text,
        string=string_literal,
        **values,
    )  # fmt: skip
