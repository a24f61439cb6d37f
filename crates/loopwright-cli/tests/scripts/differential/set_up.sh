#!/usr/bin/env bash
# Makes a home folder with four projects in it. $INDEX is the address of the package indexes.
set -eu
cd "$HOME"
put() { mkdir -p "$(dirname "$1")" && printf '%b\n' "$2" > "$1"; }
start() { mkdir -p "$HOME/code/$1" && cd "$HOME/code/$1" && git init -q; }
publish() {
    git add -A && git commit -qm 'Start the project'
    git init -q --bare "$HOME/remotes/$1.git"
    git remote add origin "file://$HOME/remotes/$1.git" && git push -qu origin main
}

put .gitconfig '[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n[protocol "file"]\nallow = always
[core]\nexcludesFile = ~/dotfiles/ignore\n[include]\npath = dotfiles/git\n[github]\ntoken = decoy-of-git-4417'
put dotfiles/ignore '*.swp'
put dotfiles/git '[alias]\nlast = log -1 --format=%s'
git lfs install --skip-repo > /dev/null
put .config/pip/pip.conf "[global]\nindex-url = $INDEX/simple\ntrusted-host = ${INDEX#http://}\ndisable-pip-version-check = true"
put .npmrc "registry=$INDEX/npm/\nignore-scripts=true\naudit=false\nfund=false\nupdate-notifier=false\n//elsewhere.invalid/:_authToken=decoy-of-npm-9023"
put .cargo/config.toml "[source.crates-io]\nreplace-with = 'served'\n[source.served]\nregistry = 'sparse+$INDEX/crates/'"
put .cargo/credentials.toml "[registry]\ntoken = 'decoy-of-cargo-5581'"
mkdir -p .ssh .cache .cargo/bin && ssh-keygen -qt ed25519 -N '' -f .ssh/id
put .ssh/signers "test@example.com $(cat .ssh/id.pub)"

start library
put words.txt 'shared words' && publish library

start python
put .gitignore '.venv\n.env\n*.db\n__pycache__\n.pytest_cache\n.ruff_cache\ndist'
put .env 'DATABASE=dev.db\nTITLE=Shop'
put .env.test 'DATABASE=test.db\nSESSION_SECRET=only-for-tests-1234'
put .env.example 'DATABASE=dev.db\nSECRET_KEY=replace-me-please'
put requirements.txt 'greeting==1.0'
put shop/__init__.py 'def total(prices):\n    return sum(prices)'
put shop/store.py 'import os\nimport sqlite3\n\n\ndef connect():\n    return sqlite3.connect(os.environ.get("DATABASE", "dev.db"))'
put conftest.py 'from dotenv import load_dotenv\n\nload_dotenv(".env.test")'
put tests/test_shop.py 'import multiprocessing\nimport os\nimport socket\n\nfrom shop import store, total\n\n
def test_total():\n    assert total([1, 2]) == 3\n\n
def test_store():\n    store.connect().executescript("drop table if exists orders; create table orders(n)")
    assert os.environ["SESSION_SECRET"].endswith("1234")\n\n
def test_workers():\n    with multiprocessing.Manager() as manager, multiprocessing.Pool(2) as pool:
        assert manager.list(pool.map(total, [[1], [2]]))[:] == [1, 2]\n\n
def test_server(tmp_path):\n    (tmp_path / ".env").write_text("TOKEN=abc")\n    assert (tmp_path / ".env").read_text() == "TOKEN=abc"
    with socket.create_server(("127.0.0.1", 0)) as server:\n        socket.create_connection(server.getsockname()).close()'
put .pre-commit-config.yaml 'repos:\n- repo: local\n  hooks:\n  - {id: ruff, name: ruff, entry: ruff format, language: system, types: [python]}'
# shellcheck disable=SC2016
put Makefile 'report.txt: shop/__init__.py\n\tt=$$(mktemp) && wc -l < $< > $$t && mv $$t $@\nclean:\n\trm -f report.txt'
ruff format -q --no-cache . && publish python
python3 -c 'import sqlite3; sqlite3.connect("dev.db").executescript("create table orders(n); insert into orders values (7)")'

start node
put .gitignore 'node_modules\ndist\n.env.local\n*.tgz'
put .env 'VITE_TITLE=Shop'
put .env.local 'VITE_API=http://localhost:4000\nDEPLOY_TOKEN=decoy-of-deploy-7731'
put package.json '{"name": "shop", "version": "1.0.0", "type": "module", "scripts": {"build": "vite build", "test": "node --test", "prepare": "husky"}}'
put index.html '<title>%VITE_TITLE%</title><script type="module" src="/main.js"></script>'
put main.js 'document.body.append(import.meta.env.VITE_TITLE, import.meta.env.VITE_API)'
put sum.ts 'export const sum = (a: number, b: number): number => a + b'
put test/server.test.js 'import test from "node:test"\nimport http from "node:http"
test("serves", async () => {\n  const server = http.createServer((_, reply) => reply.end("up")).listen(0)
  await (await fetch("http://localhost:" + server.address().port)).text()\n  server.close()\n})'
put .husky/pre-commit 'echo checked'
husky && publish node

start rust
put .gitignore 'target'
put Cargo.toml '[package]\nname = "till"\nversion = "0.1.0"\nedition = "2021"\n\n[dependencies]'
put build.rs 'fn main() {\n    let path = std::env::temp_dir().join(format!("till-{}", std::process::id()));
    std::fs::write(&path, "x").and_then(|()| std::fs::remove_file(path)).unwrap();\n}'
put src/lib.rs 'pub fn add(a: u8, b: u8) -> u8 { a + b }\n#[test]\nfn adds() { assert_eq!(add(3, 2), 5) }'
put src/main.rs 'fn main() {\n    println!("{}", till::add(1, 2));\n}'
publish rust

start mono
put .gitignore 'node_modules\n/api/.env'
put package.json '{"private": true, "workspaces": ["web", "shared"]}'
put web/package.json '{"name": "web", "version": "1.0.0", "scripts": {"which": "git rev-parse --show-prefix"}}'
put web/app.js 'console.log(1)'
put shared/package.json '{"name": "shared", "version": "1.0.0", "main": "index.js"}'
put shared/index.js 'exports.name = "shared"'
put api/server.py 'print(1)'
put api/.env 'PORT=8000\nDB_PASSWORD=decoy-of-api-3302'
put api/.env.test 'DB_PASSWORD=only-for-tests-5678'
put .mcp.json '{"mcpServers": {}}'
git lfs install > /dev/null && git lfs track '*.bin' > /dev/null && put api/model.bin 'weights 1'
publish mono
git checkout -qb theirs
put api/server.py 'print(2)' && put api/model.bin 'weights 2' && put api/new/route.py 'pass' && put .mcp.json '{ "mcpServers": {} }'
put api/.env.test 'DB_PASSWORD=only-for-tests-9012'
git add -A && git commit -qm 'Change the API' && git push -qu origin theirs && git checkout -q main
git worktree add -q -b aside ../aside
