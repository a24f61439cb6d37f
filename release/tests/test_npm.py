import json
import os
import signal
import socket
import subprocess
import tarfile

import pytest


@pytest.fixture
def install(release, serve, run, tmp_path):
    """`npm install --global loopwright` from a registry that has this release. Gives the command's folder."""
    registry, prefix = tmp_path / "registry", tmp_path / "npm"
    packages = serve(release / "npm")
    for package in (release / "npm").iterdir():
        with tarfile.open(package) as archive:
            manifest = json.load(archive.extractfile("package/package.json"))
        manifest["dist"] = {"tarball": f"http://127.0.0.1:{packages}/{package.name}"}
        name, version = manifest["name"], manifest["version"]
        (registry / name).parent.mkdir(parents=True, exist_ok=True)
        listing = {"name": name, "dist-tags": {"latest": version}, "versions": {version: manifest}}
        (registry / name).write_text(json.dumps(listing))

    def install():
        options = ["--prefix", prefix, "--registry", f"http://127.0.0.1:{serve(registry)}", "--cache", prefix / "cache"]
        done = run("npm", "install", "--global", "--ignore-scripts", "--no-audit", *options, "loopwright")
        assert done.returncode == 0, done.stdout
        return prefix if os.name == "nt" else prefix / "bin"

    return install


def test_npm_installs_one_binary_and_a_command_that_works(install, main_job, tmp_path):
    folder = install()
    assert len(list(tmp_path.glob("npm/**/node_modules/@loopwright/*"))) == 1
    main_job(folder)


def test_arguments_and_exit_codes_pass_and_a_missing_binary_is_named(install, run, tmp_path):
    command = str(install() / "loopwright")
    done = run(command, "run", "--mode", "no such")
    assert done.returncode == 2 and b"'no such'" in done.stdout

    [package] = tmp_path.glob("npm/**/node_modules/@loopwright/*")
    package.rename(tmp_path / "gone")
    done = run(command, "--version")
    assert done.returncode == 2 and f"@loopwright/{package.name} is missing".encode() in done.stdout


@pytest.mark.skipif(os.name == "nt", reason="Windows has no signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
@pytest.mark.parametrize("node", ["", "--import=data:text/javascript,process.execve=null"], ids=["as is", "old"])
def test_a_signal_interrupts_the_task(install, environment, tmp_path, name, node):
    command = [install() / "loopwright", "run", "--model", "openai-chat:mock", "--json", "Wait."]
    environment["NODE_OPTIONS"] = node
    (tmp_path / "project").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as silent_model:
        silent_model.settimeout(60)
        environment["OPENAI_BASE_URL"] = f"http://127.0.0.1:{silent_model.getsockname()[1]}/v1"
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        task = subprocess.Popen(command, cwd=tmp_path / "project", env=environment, start_new_session=True, **streams)
        with silent_model.accept()[0]:
            task.send_signal(getattr(signal, name))
            printed, _ = task.communicate(timeout=60)
    assert task.returncode == 130
    assert json.loads(printed.splitlines()[-1])["status"] == "interrupted"
