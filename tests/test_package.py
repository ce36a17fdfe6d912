"""The built wheel."""

import shutil
import subprocess
import sys
import zipfile

FOLDERS = {"beam_env": "beam_env", **{name: f"beam_align/{name}" for name in ("agents", "baselines", "experiments")}}


def test_the_wheel_holds_every_file_under_two_names(root, tmp_path):
    source = tmp_path / "source"
    for folder in FOLDERS:
        shutil.copytree(root / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(root / file, source)
    expected = {
        f"{installed}/{file.relative_to(source / folder)}"
        for folder, installed in FOLDERS.items()
        for file in (source / folder).rglob("*.*")
        if file.is_file()
    }
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "-o", "dist", source], check=True, capture_output=True
    )
    with zipfile.ZipFile(next((tmp_path / "dist").glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
