"""The Jinja environment that all generated text goes through. Compiled templates are kept in the user's cache."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache

import jinja2
from jinja2.bccache import Bucket, BytecodeCache

from sarekc import cache as user_cache
from sarekc.resources import resource_folder


class _UserBytecodeCache(BytecodeCache):
    def __init__(self, settings: str) -> None:
        self._settings = settings

    def _key(self, bucket: Bucket) -> str:
        return f"{jinja2.__version__} {self._settings} {bucket.key} {bucket.checksum}"

    def load_bytecode(self, bucket: Bucket) -> None:
        if data := user_cache.load("template", self._key(bucket)):
            bucket.bytecode_from_string(data)

    def dump_bytecode(self, bucket: Bucket) -> None:
        user_cache.store("template", self._key(bucket), bucket.bytecode_to_string())


@cache
def environment(autoescape: bool = False) -> jinja2.Environment:
    """Names are relative to `templates/`. A line that holds only a `{% tag %}` leaves nothing in the output."""
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(resource_folder("templates")),
        bytecode_cache=_UserBytecodeCache(f"autoescape={autoescape}"),
        undefined=jinja2.StrictUndefined,
        autoescape=autoescape,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )


@cache
def macro(folders: tuple[str, ...], topic: str, name: str) -> Callable[..., str] | None:
    """The macro of that name in the first `FOLDER/TOPIC.jinja` that has one."""
    for folder in folders:
        with suppress(jinja2.TemplateNotFound):
            found: Callable[..., str] | None = getattr(
                environment().get_template(f"{folder}/{topic}.jinja").module, name, None
            )
            if found is not None:
                return found
    return None
