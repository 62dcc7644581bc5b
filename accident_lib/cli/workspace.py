"""`accident init`: a folder to work in, for an installed package, or the upgrade of one."""

import json
import shutil
import sys
from pathlib import Path

from accident_lib.files import replacing, write_text
from accident_lib.pipeline.notebooks import packaged_workspace
from accident_lib.runtime.sources import digest

RECORD = ".accident.json"  # in a workspace: the digest of each file as `init` wrote it
RELEASE_0_1 = Path(__file__).with_name("workspace-0.1.0.json")  # that release kept no such record
BACKUPS = "outputs/before-upgrade"


def shipped_files(top: Path) -> list[str]:
    files = [top / "Makefile", *top.glob("notebooks/*.ipynb"), *top.glob("notebooks/**/*.yaml")]
    return sorted(file.relative_to(top).as_posix() for file in files)


def content_digest(file: Path) -> str:
    """A notebook counts by its cells' text and tags: running and saving it is no edit."""
    content = file.read_bytes()
    if file.suffix != ".ipynb":
        return digest(content)[:16]
    try:
        cells = [["".join(cell["source"]), cell["metadata"].get("tags") or []] for cell in json.loads(content)["cells"]]
    except (ValueError, KeyError):
        return digest(content)[:16]
    return digest([cell for cell in cells if cell[0]])[:16]


def remove_outdated(target: Path, name: str) -> None:
    """A notebook's saved outputs are the user's work, so one that has any is moved rather than deleted."""
    file = target / name
    if file.suffix == ".ipynb" and any(cell.get("outputs") for cell in json.loads(file.read_bytes())["cells"]):
        backup = target / BACKUPS / f"{file.stem}-{digest(file.read_bytes())[:8]}.ipynb"
        backup.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(file, backup)
        print(f"{name} had saved outputs. The old copy is {backup}")
    else:
        file.unlink()


def lay_out(folder: str) -> None:
    """Copy the notebooks, presets and Makefile. A file that the user has edited is kept, and named."""
    source = packaged_workspace()
    target = Path(folder).expanduser().absolute()
    new = {name: content_digest(source / name) for name in shipped_files(source)}
    recorded = json.loads((target / RECORD).read_bytes()) if (target / RECORD).exists() else {}
    first_release = json.loads(RELEASE_0_1.read_bytes())
    present = {
        name: content_digest(target / name) for name in first_release | recorded | new if (target / name).exists()
    }
    differing = [name for name in present if present[name] != new.get(name)]
    outdated = [name for name in differing if present[name] in (recorded.get(name), first_release.get(name))]
    for name in outdated:
        remove_outdated(target, name)
    for name in new:
        if not (target / name).exists():
            with replacing(target / name) as partial:
                shutil.copyfile(source / name, partial)
    write_text(target / RECORD, json.dumps(new, indent=1) + "\n")
    if not (target / "local.mk").exists():
        write_text(target / "local.mk", f"PYTHON = {sys.executable}\n")
    if outdated:
        print(f"Upgraded {len(outdated)} files.")
    if edited := [name for name in differing if name not in outdated]:
        print(f"Kept, as you have edited them: {', '.join(edited)}")
        print(f"This release's are in {source}. To take one, move yours away and run this again.")
    print(f"Ready: go to {target} and run `make demo`, or `make submission DATA=…`.")
