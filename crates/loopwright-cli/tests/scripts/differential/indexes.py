"""One package, `greeting`, in two versions, as PyPI, npm and crates.io would serve it."""

import base64
import hashlib
import io
import json
import tarfile
import zipfile

VERSIONS = ["1.0.0", "1.1.0"]


def tarball(folder, files):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"{folder}/{name}")
            entry.size = len(text)
            tar.addfile(entry, io.BytesIO(text.encode()))
    return archive.getvalue()


def python(_):
    pages = {}
    for version in VERSIONS:
        archive, about = io.BytesIO(), f"greeting-{version}.dist-info"
        with zipfile.ZipFile(archive, "w") as wheel:
            wheel.writestr("greeting.py", f"VERSION = '{version}'")
            wheel.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: greeting\nVersion: {version}\n")
            wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{about}/RECORD", "")
        pages[f"/wheels/greeting-{version}-py3-none-any.whl"] = archive.getvalue()
    return pages | {"/simple/greeting/": "".join(f'<a href="{path}">{path[8:]}</a>' for path in pages).encode()}


def npm(address):
    pages, versions = {}, {}
    for version in VERSIONS:
        about = {"name": "greeting", "version": version, "bin": {"greeting": "hello.js"}}
        # The user's `ignore-scripts` must keep this from running.
        about["scripts"] = {"postinstall": "touch script-ran"}
        files = {"package.json": json.dumps(about), "index.js": f"module.exports = '{version}'"}
        path = f"/npm/greeting/-/greeting-{version}.tgz"
        pages[path] = tarball("package", files | {"hello.js": "#!/usr/bin/env node\nconsole.log('hello')"})
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(pages[path]).digest()).decode()
        versions[version] = about | {"dist": {"tarball": address + path, "integrity": integrity}}
    listing = {"name": "greeting", "dist-tags": {"latest": VERSIONS[-1]}, "versions": versions}
    return pages | {"/npm/greeting": json.dumps(listing).encode()}


def crates(address):
    pages, rows = {"/crates/config.json": json.dumps({"dl": f"{address}/downloads"}).encode()}, []
    for version in VERSIONS:
        files = {"Cargo.toml": f'[package]\nname = "greeting"\nversion = "{version}"\nedition = "2021"'}
        crate = tarball(f"greeting-{version}", files | {"src/lib.rs": f'pub const VERSION: &str = "{version}";'})
        pages[f"/downloads/greeting/{version}/download"] = crate
        checksum = hashlib.sha256(crate).hexdigest()
        rows.append(json.dumps({"name": "greeting", "vers": version, "deps": [], "cksum": checksum, "features": {}}))
    return pages | {"/crates/gr/ee/greeting": "\n".join(rows).encode()}


def pages(address):
    """The content of each path."""
    return python(address) | npm(address) | crates(address)
