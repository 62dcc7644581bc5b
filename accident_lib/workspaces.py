"""`accident init`: a folder to work in, for an installed package."""

import shutil
import sys
from pathlib import Path

from accident_lib.errors import RunError, some

PACKAGE = Path(__file__).parent


def lay_out(folder: str) -> None:
    """Copy the notebooks, presets and Makefile. Files that the user has changed are never replaced."""
    source = PACKAGE / "workspace" if (PACKAGE / "workspace").is_dir() else PACKAGE.parent  # a wheel, or a checkout
    names = [Path("Makefile")] + [
        file.relative_to(source)
        for pattern in ("*.ipynb", "presets/**/*.yaml")
        for file in source.glob(f"notebooks/{pattern}")
    ]
    target = Path(folder).absolute()
    present = [name for name in names if (target / name).exists()]
    if changed := [name for name in present if (target / name).read_bytes() != (source / name).read_bytes()]:
        raise RunError(f"{target} has its own {some(changed)}. Choose an empty folder.")
    for name in set(names) - set(present):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source / name, target / name)
    if not (target / "local.mk").exists():
        (target / "local.mk").write_text(f"PYTHON = {sys.executable}\n", encoding="utf-8")
    print(f"Ready: go to {target} and run `make demo`, or `make submission DATA=…`.")
