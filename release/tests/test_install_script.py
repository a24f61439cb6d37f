def files_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def test_piped_into_a_shell_it_installs_a_command_that_works(release, serve, run, main_job, tmp_path):
    script = (release / "install.sh").read_text()
    done = run("sh", input=script, LOOPWRIGHT_DOWNLOAD=f"http://127.0.0.1:{serve(release)}/")
    assert done.returncode == 0, done.stdout
    assert b"to your PATH" in done.stdout

    prefix = tmp_path / "user/.local"
    assert files_in(prefix / "share") == [
        "bash-completion/completions/loopwright",
        "fish/vendor_completions.d/loopwright.fish",
        "man/man1/loopwright.1",
        "zsh/site-functions/_loopwright",
    ]
    assert ".TH loopwright" in (prefix / "share/man/man1/loopwright.1").read_text(encoding="utf-8")
    main_job(prefix / "bin")


def test_only_a_whole_archive_replaces_what_is_installed(release, run, tmp_path):
    prefix, damaged = tmp_path / "my tools $(é)", tmp_path / "damaged"

    def install(source):
        return run("sh", release / "install.sh", LOOPWRIGHT_PREFIX=prefix.as_posix(), LOOPWRIGHT_DOWNLOAD=source)

    assert install(release).returncode == 0
    installed = files_in(prefix)
    [program] = (prefix / "bin").iterdir()
    program.write_text("old")

    damaged.mkdir()
    done = install(damaged)
    assert done.returncode == 1 and b"cannot get loopwright-" in done.stdout
    for archive in release.glob("loopwright-*"):
        (damaged / archive.name).write_bytes(archive.read_bytes()[:-1])
    done = install(damaged)
    assert done.returncode == 1 and b"is damaged" in done.stdout
    assert program.read_text() == "old"

    assert install(release).returncode == 0
    assert program.stat().st_size > 1_000_000 and files_in(prefix) == installed


def test_a_machine_with_no_binary_is_named(release, run, tmp_path):
    script = 'uname() { if [ "$1" = -m ]; then echo riscv64; else echo Linux; fi; }\n'
    done = run("sh", input=script + (release / "install.sh").read_text(), LOOPWRIGHT_DOWNLOAD=release)
    assert done.returncode == 1 and b"no binary for linux-riscv64" in done.stdout
    assert files_in(tmp_path) == []
