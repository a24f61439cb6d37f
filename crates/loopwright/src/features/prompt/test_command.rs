//! A project's likely test command, from the files at its top.

use std::path::Path;

use loopwright::text;

const LARGEST_FILE: u64 = 1 << 20;

/// A file that marks a kind of project, and that kind's command.
const USUAL: [(&str, &str); 8] = [
    ("Cargo.toml", "cargo test"),
    ("go.mod", "go test ./..."),
    ("gradlew", "./gradlew test"),
    ("pom.xml", "mvn test"),
    ("mix.exs", "mix test"),
    ("Package.swift", "swift test"),
    (".rspec", "bundle exec rspec"),
    ("deno.json", "deno test"),
];

pub(super) fn likely(root: &Path) -> Option<String> {
    let has = |name: &str| root.join(name).exists();
    let usual = USUAL.iter().filter(|(marker, _)| has(marker)).map(|(_, command)| (*command).to_owned());
    let all: Vec<String> = make(root).into_iter().chain(usual).chain(node(root)).chain(python(root)).collect();
    (!all.is_empty()).then(|| all.join(", or "))
}

fn make(root: &Path) -> Option<String> {
    text_of(root, "Makefile")?.lines().any(|line| line.starts_with("test:")).then(|| "make test".to_owned())
}

fn node(root: &Path) -> Option<String> {
    let package: serde_json::Value = serde_json::from_str(&text_of(root, "package.json")?).ok()?;
    package["scripts"]["test"].as_str().filter(|script| !script.contains("no test specified"))?;
    let managers =
        [("pnpm-lock.yaml", "pnpm"), ("yarn.lock", "yarn"), ("bun.lock", "bun run"), ("bun.lockb", "bun run")];
    Some(format!("{} test", managers.iter().find(|(lock, _)| root.join(lock).exists()).map_or("npm", |(_, name)| name)))
}

fn python(root: &Path) -> Option<String> {
    let has = |name: &str| root.join(name).exists();
    ["pyproject.toml", "setup.py", "pytest.ini", "tox.ini", "conftest.py", "requirements.txt"]
        .into_iter()
        .find(|name| has(name))?;
    let runners = [
        (".venv/bin/python", ".venv/bin/python"),
        ("venv/bin/python", "venv/bin/python"),
        ("uv.lock", "uv run python"),
        ("poetry.lock", "poetry run python"),
    ];
    let python = runners.iter().find(|(marker, _)| has(marker)).map_or("python3", |(_, python)| python);
    Some(format!("{python} {}", if has("manage.py") { "manage.py test" } else { "-m pytest" }))
}

fn text_of(root: &Path, name: &str) -> Option<String> {
    Some(text::decode(&text::read_bytes(&root.join(name), LARGEST_FILE).ok()?).text.into_owned())
}
