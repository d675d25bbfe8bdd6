"""Build the wheel so that it takes no name that a user's own files may have.

In a clone the eight modules lie at the top, and import each other by their bare names. Installed,
they go inside the package, with those imports qualified. Three keep their released names too.
"""

import re
from pathlib import Path

from setuptools.command.build_py import build_py

RELEASED = ["albert", "distill", "tokenizer"]
KINDS = (".py", ".html")


def qualified(source: str, modules: list[str]) -> str:
    names = "|".join(modules)
    source = re.sub(rf"(?m)^( *from )({names})( import )", r"\1nanomrc.\2\3", source)
    return re.sub(rf"(?m)^( *)(import ({names}))$", r"\1from nanomrc \2", source)


class BuildInsidePackage(build_py):
    def run(self) -> None:
        if self.editable_mode:  # `pip install -e` puts the clone itself on the path
            return super().run()
        built, modules = Path(self.build_lib), list(self.py_modules)
        for stale in built.rglob("*.py"):  # from a build of an earlier version
            stale.unlink()
        places = {Path(f"{name}.py"): Path("nanomrc", f"{name}.py") for name in modules}
        places |= {path: path for path in Path("nanomrc").rglob("*") if path.suffix in KINDS}
        for path, place in places.items():
            (built / place).parent.mkdir(parents=True, exist_ok=True)
            (built / place).write_text(qualified(path.read_text("utf-8"), modules), "utf-8")
        for name in RELEASED:
            (built / f"{name}.py").write_text(f"from nanomrc.{name} import *\n", "utf-8")
        self.distribution.py_modules = RELEASED  # for the wheel's own list of its names
        self.reinitialize_command("egg_info")
