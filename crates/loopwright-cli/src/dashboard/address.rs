//! The dashboard's port and token. They are kept, so that a link or an open tab still works after a restart.

use std::fs::File;

use loopwright_config::{Error, Home, Result, files};
use tokio::net::TcpListener;

use crate::loopback::{listen, new_token};

pub struct Address {
    port: u16,
    token: String,
    /// Of several dashboards, only the one that holds this lock saves its address.
    _lock: File,
}

impl Address {
    /// With port 0 it takes the port of last time if that is free, and else any.
    pub async fn listen(home: &Home, port: u16) -> Result<(TcpListener, Self)> {
        let (file, lock_path) = (home.data.join("dashboard"), home.data.join("dashboard.lock"));
        let lock = File::create(&lock_path)
            .map_err(|error| Error::failed(format!("cannot make {}: {error}", lock_path.display())))?;
        let is_first = lock.try_lock().is_ok();
        let kept = files::read_if_exists(&file)?.and_then(|text| {
            let (port, token) = text.trim().split_once(' ')?;
            let is_a_token = token.len() == 32 && token.bytes().all(|digit| digit.is_ascii_hexdigit());
            Some((port.parse::<u16>().ok().filter(|_| is_a_token)?, token.to_owned()))
        });
        let ((listener, address), token) = match kept {
            Some((last, token)) if port == 0 && is_first => match listen(last).await {
                Ok(bound) => (bound, token),
                // Whoever has the port now may have been sent the token by an open tab.
                Err(_) => (listen(0).await?, new_token()?),
            },
            Some((_, token)) => (listen(port).await?, token),
            None => (listen(port).await?, new_token()?),
        };
        if is_first {
            files::write_private(&file, &format!("{} {token}\n", address.port()))?;
        }
        Ok((listener, Self { port: address.port(), token, _lock: lock }))
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}{}", self.port, self.path())
    }

    pub fn path(&self) -> String {
        format!("/{}/", self.token)
    }

    /// Hashes are compared in constant time.
    pub fn has_token(&self, given: &str) -> bool {
        blake3::hash(given.as_bytes()) == blake3::hash(self.token.as_bytes())
    }

    /// Whether a `Host` or `Origin` header names this server.
    pub fn is_named(&self, scheme: &str, header: &[u8]) -> bool {
        ["127.0.0.1", "localhost"].iter().any(|host| header == format!("{scheme}{host}:{}", self.port).as_bytes())
    }
}
