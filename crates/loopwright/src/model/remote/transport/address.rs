//! Base URLs, read as each provider's own clients read them.

use std::net::Ipv6Addr;

use url::{Host, Url};

use crate::model::remote::Alias;
use crate::model::remote::provider::{Api, Provider};

const OLLAMA_PORT: u16 = 11434;

/// The base URL, with a slash at the end of its path. The error never quotes it, since it may hold a password.
pub fn parse(provider: &Provider, custom: Option<&str>, label: &Alias) -> Result<Url, String> {
    let (variable, usual) = (&label.address_setting, provider.default_base_url);
    let parsed = match custom {
        None if usual.contains("RESOURCE") => {
            return Err(format!("{} needs an address; set {variable}, as in {usual}", label.name));
        }
        Some(host) if matches!(provider.api, Api::Ollama) => ollama_host(host),
        _ => Url::parse(custom.unwrap_or(usual)).ok(),
    };
    let mut url = parsed
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| format!("{variable} is not an http:// or https:// address; write it like {usual}"))?;
    url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
    Ok(url)
}

/// `OLLAMA_HOST` may lack a scheme, a host or a port. Only without a scheme is the port Ollama's own.
fn ollama_host(value: &str) -> Option<Url> {
    let value = value.trim_matches(['"', '\'']);
    let mut url = match value {
        "ollama.com" => Url::parse("https://ollama.com"),
        _ if value.contains("://") => Url::parse(value),
        _ => {
            let (authority, path) = value.split_once('/').unwrap_or((value, ""));
            let authority = if authority.parse::<Ipv6Addr>().is_ok() { &format!("[{authority}]") } else { authority };
            let (host, port) =
                authority.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).unwrap_or((authority, ""));
            let host = if host.is_empty() { "127.0.0.1" } else { host };
            let port = if port.is_empty() { OLLAMA_PORT } else { port.parse().ok()? };
            Url::parse(&format!("http://{host}:{port}/{path}"))
        }
    }
    .ok()?;
    // The same variable tells the server where to listen, and "everywhere" is no place to connect to.
    match url.host()? {
        Host::Ipv4(ip) if ip.is_unspecified() => url.set_host(Some("127.0.0.1")).ok()?,
        Host::Ipv6(ip) if ip.is_unspecified() => url.set_host(Some("[::1]")).ok()?,
        _ => {}
    }
    Some(url)
}

/// Whether this is the provider's own service and not some other server that speaks its format.
pub fn is_usual(provider: &Provider, base: &Url) -> bool {
    Url::parse(provider.default_base_url).is_ok_and(|usual| usual.origin() == base.origin())
}

pub(super) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        Some(Host::Ipv4(ip)) => ip.is_loopback() || ip.is_unspecified(),
        Some(Host::Ipv6(ip)) => ip.to_canonical().is_loopback(),
        None => false,
    }
}

/// Where a cloud's machine asks for its own identity.
pub fn is_metadata_service(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "metadata.google.internal",
        Some(Host::Ipv4(ip)) => ip.is_link_local(),
        Some(Host::Ipv6(ip)) => ip.segments()[..2] == [0xfd00, 0xec2],
        None => false,
    }
}

/// On this machine or on a private network.
pub fn is_nearby(url: &Url) -> bool {
    is_loopback(url) || matches!(url.host(), Some(Host::Ipv4(ip)) if ip.is_private())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::remote::provider::OLLAMA;

    #[test]
    fn ollama_host_is_read_as_ollama_reads_it() {
        let label = Alias { address_setting: "OLLAMA_HOST".into(), ..Alias::default() };
        for (value, expected) in [
            ("box", "http://box:11434/"),
            ("box:80", "http://box/"),
            (":1234", "http://127.0.0.1:1234/"),
            ("\"0.0.0.0\"", "http://127.0.0.1:11434/"),
            ("::", "http://[::1]:11434/"),
            ("[::1]", "http://[::1]:11434/"),
            ("[::1]:99/under/", "http://[::1]:99/under/"),
            ("http://box", "http://box/"),
            ("https://box/under", "https://box/under/"),
            ("ollama.com", "https://ollama.com/"),
        ] {
            assert_eq!(parse(&OLLAMA, Some(value), &label).unwrap().as_str(), expected, "{value}");
        }
        for value in ["box:port", "box:99999", "ftp://box", "a b"] {
            assert!(parse(&OLLAMA, Some(value), &label).unwrap_err().contains("OLLAMA_HOST"), "{value}");
        }
    }

    #[test]
    fn loopback_is_known_by_any_of_its_names() {
        for (host, expected) in
            [("localhost", true), ("127.0.0.2", true), ("[::1]", true), ("localhost.example", false)]
        {
            assert_eq!(is_loopback(&Url::parse(&format!("http://{host}")).unwrap()), expected, "{host}");
        }
    }

    #[test]
    fn each_clouds_metadata_service_is_known() {
        for host in ["169.254.169.254", "169.254.170.2", "[fd00:ec2::254]", "metadata.google.internal"] {
            assert!(is_metadata_service(&Url::parse(&format!("http://{host}")).unwrap()), "{host}");
        }
        assert!(!is_metadata_service(&Url::parse("http://127.0.0.1").unwrap()));
    }
}
