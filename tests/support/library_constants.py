"""Changes constants of the standard library, which `-D` does not reach, so that a small input can cross its limits."""

import re
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from sarekc.typecheck import modules


@contextmanager
def library_with(constants):
    """Programs that are loaded inside this see a copy of the library. A key is such as `Device.most_ranges`."""
    with tempfile.TemporaryDirectory() as folder:
        library = Path(shutil.copytree(modules.LIBRARY, Path(folder) / "stdlib"))
        for path, value in constants.items():
            module, name = path.split(".")
            file = library / f"{module.lower()}.sarek"
            text, found = re.subn(rf"(?m)^(let\S* {name} = )\d+", rf"\g<1>{value}", file.read_text(encoding="utf-8"))
            assert found == 1, f"the library has no constant {path}"
            file.write_text(text, encoding="utf-8")
        with patch.object(modules, "LIBRARY", library):
            yield
