"""The build backend: maturin's, with one step before it.

maturin puts either an extension module or a program in a wheel, and this one has both. The command is the native
program and not a script, so it starts as fast as it does anywhere else.
"""

import argparse
import json
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import maturin

Settings = Mapping[str, Any] | None

# As in pyproject.toml.
DATA = Path("target/wheel-data")


def _clear_data() -> None:
    shutil.rmtree(DATA, ignore_errors=True)
    DATA.mkdir(parents=True)


def _add_command(settings: Settings) -> None:
    """Builds it as maturin will build the module, so that the two share every dependency."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--profile", default="release")
    parser.add_argument("--target")
    parser.add_argument("--target-dir")
    shared, _ = parser.parse_known_args(maturin.get_maturin_pep517_args(settings))
    options = [f"--{name.replace('_', '-')}={value}" for name, value in vars(shared).items() if value]
    if not shutil.which("cargo"):
        raise SystemExit("Building loopwright from source takes Rust and a C compiler. See https://rustup.rs.")
    cargo = ["cargo", "build", "--locked", "--package=loopwright-cli", "--message-format=json-render-diagnostics"]
    messages = subprocess.run([*cargo, *options], stdout=subprocess.PIPE, check=True).stdout.splitlines()
    (command,) = filter(None, (json.loads(message).get("executable") for message in messages))
    _clear_data()
    (DATA / "scripts").mkdir()
    shutil.copy(command, DATA / "scripts")


def build_wheel(wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None) -> str:
    _add_command(config_settings)
    return maturin.build_wheel(wheel_directory, config_settings, metadata_directory)


def build_editable(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    _add_command(config_settings)
    return maturin.build_editable(wheel_directory, config_settings, metadata_directory)


def build_sdist(sdist_directory: str, config_settings: Settings = None) -> str:
    _clear_data()
    return maturin.build_sdist(sdist_directory, config_settings)


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: Settings = None) -> str:
    _clear_data()
    return maturin.prepare_metadata_for_build_wheel(metadata_directory, config_settings)


prepare_metadata_for_build_editable = prepare_metadata_for_build_wheel
