//! The kernel does not say when the sandbox was the cause of an error, so it is read from the command's words.

const NO_NETWORK: [&str; 12] = [
    "network is unreachable",
    "could not resolve",
    "couldn't resolve",
    "unable to resolve",
    "name resolution",
    "name or service not known",
    "failed to lookup address",
    "getaddrinfo",
    "enotfound",
    "eai_again",
    "enetunreach",
    "dial udp",
];
const NO_SERVICE: [&str; 5] =
    ["connection refused", "econnrefused", "failed to connect", "couldn't connect", "could not connect"];
const NO_WRITING: [&str; 5] =
    ["read-only file system", "erofs", "resource busy", "cross-device link", "could not write config file"];
const NO_ACCESS: [&str; 4] = ["permission denied", "operation not permitted", "eacces", "unsupported file type"];

/// What to tell the model of a command's `errors`, and of the hosts that our proxy `refused`.
pub(super) fn about(errors: &str, refused: &[String], only_reads: bool) -> Vec<String> {
    let errors = errors.to_lowercase();
    let has = |signs: &[&str]| signs.iter().any(|sign| errors.contains(sign));
    let mut hints = Vec::new();
    if let Some(first) = refused.first() {
        hints.push(format!(
            "The sandbox blocked the network to {}. For a public host, call again with \"network\": true to ask the user. \
             The user can grant any host with --allow-net {first}.",
            refused.join(", ")
        ));
    } else if has(&NO_NETWORK) {
        let hint = "The sandbox blocks the network. To ask the user for it, call again with \"network\": true. \
                    The user can grant a host with --allow-net HOST.";
        hints.push(hint.to_owned());
    } else if has(&NO_SERVICE) {
        let hint = "The sandbox reaches only servers that this command or a background job starts. The user can open one of this machine \
                    with --allow-net localhost:PORT.";
        hints.push(hint.to_owned());
    }
    if has(&NO_WRITING) && !only_reads {
        let hint = "The sandbox blocks writing outside the workspace and $TMPDIR, and to .git/hooks, .git/config and agent \
                    settings. To ask the user for a folder, call again with \"folder\": PATH. The user can grant one with \
                    --allow-dir.";
        hints.push(hint.to_owned());
    }
    if has(&NO_ACCESS) {
        let hint = "The sandbox may be the cause: it blocks .env files, credentials, denied paths, and this machine's sockets \
                    and processes. Only the user can open them, with --allow-dir, --allow 'read_file(PATH)' or --mode full.";
        hints.push(hint.to_owned());
    }
    hints
}
