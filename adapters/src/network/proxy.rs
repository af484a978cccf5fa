//! Which proxy an address is reached through, by the variables that curl reads.

use std::net::IpAddr;

use ipnet::IpNet;
use ureq::Proxy;
use url::{Host, Url};

use super::Network;

impl Network {
    /// The proxy for `url`, or none for a direct connection. A proxy that cannot be used is an error, and is never
    /// bypassed.
    pub(crate) fn proxy(&self, url: &Url) -> Result<Option<Proxy>, String> {
        let exceptions = self.variable(&["no_proxy", "NO_PROXY"]).unwrap_or_default();
        if is_this_machine(url) || exceptions.split([',', ' ']).any(|exception| is_excepted(url, exception)) {
            return Ok(None);
        }
        let own = if url.scheme() == "https" { "HTTPS_PROXY" } else { "HTTP_PROXY" };
        let set = |name: &'static str| Some((name, self.variable(&[&name.to_lowercase(), name])?));
        let Some((name, address)) = set(own).or_else(|| set("ALL_PROXY")) else { return Ok(None) };
        // The address may hold a password, so it is not quoted.
        Proxy::new(address.trim()).map(Some).map_err(|_| format!("{name} is not the address of an HTTP or SOCKS proxy"))
    }
}

/// Whether `url` names this machine. Such an address never goes through a proxy, which would take it for its own
/// machine.
fn is_this_machine(url: &Url) -> bool {
    ip_address(url).is_some_and(|address| address.is_loopback() || address.is_unspecified())
        || is_within(url, "localhost")
}

/// Whether one item of `NO_PROXY` covers an address: `*`, a network, or a host or domain with or without a port.
fn is_excepted(url: &Url, exception: &str) -> bool {
    if exception == "*" {
        return true;
    }
    if let Ok(network) = exception.parse::<IpNet>() {
        return ip_address(url).is_some_and(|address| network.contains(&address));
    }
    let with_port =
        exception.rsplit_once(':').filter(|_| exception.parse::<IpAddr>().is_err() && !exception.ends_with(']'));
    let host = match with_port {
        Some((host, port)) if port.parse().ok() == url.port_or_known_default() => host,
        Some(_) => return false,
        None => exception,
    };
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => ip_address(url) == Some(address),
        Err(_) => is_within(url, &host.trim_start_matches('*').trim_matches('.').to_lowercase()),
    }
}

fn is_within(url: &Url, domain: &str) -> bool {
    let before = url.domain().and_then(|host| host.trim_end_matches('.').strip_suffix(domain));
    before.is_some_and(|before| before.is_empty() || before.ends_with('.'))
}

fn ip_address(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.to_canonical()),
        Host::Domain(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The host of the proxy that is chosen. Nothing is inherited, and nothing is connected to.
    fn route(variables: &[(&str, &str)], url: &str) -> Result<Option<String>, String> {
        let unset = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"].map(|name| (name, ""));
        let overrides = unset.iter().chain(variables).map(|&(name, value)| (name.to_owned(), value.to_owned()));
        let proxy = Network::new(overrides.collect()).proxy(&url.parse().unwrap())?;
        Ok(proxy.map(|proxy| proxy.host().to_owned()))
    }

    #[test]
    fn a_schemes_own_proxy_goes_before_the_general_one() {
        let variables = [("https_proxy", "secure.test:3128"), ("ALL_PROXY", "socks5h://general.test")];
        assert_eq!(route(&variables, "https://chat.test").unwrap().unwrap(), "secure.test");
        assert_eq!(route(&variables, "http://chat.test").unwrap().unwrap(), "general.test");
        assert_eq!(route(&variables[..1], "http://chat.test"), Ok(None));
    }

    #[test]
    fn this_machine_and_the_exceptions_are_reached_directly() {
        for (exceptions, host, is_direct) in [
            ("", "localhost", true),
            ("", "app.localhost:8080", true),
            ("", "127.0.0.2", true),
            ("", "[::1]", true),
            ("", "[::ffff:127.0.0.1]", true),
            ("", "notlocalhost", false),
            (",", "chat.test", false),
            ("*", "chat.test", true),
            ("other.test, Corp.test", "chat.corp.test", true),
            (".corp.test", "corp.test", true),
            ("*.corp.test", "chat.corp.test", true),
            ("corp.test", "megacorp.test", false),
            ("corp.test:443", "corp.test", true),
            ("corp.test:8443", "corp.test", false),
            ("192.0.2.0/24", "192.0.2.7", true),
            ("192.0.2.0/24", "198.51.100.7", false),
            ("2001:db8::1", "[2001:db8::1]", true),
            ("[2001:db8::1]:443", "[2001:db8::1]", true),
        ] {
            let variables = [("ALL_PROXY", "socks5://general.test"), ("NO_PROXY", exceptions)];
            let proxy = route(&variables, &format!("https://{host}/")).unwrap();
            assert_eq!(proxy.is_none(), is_direct, "{host} with {exceptions:?}");
        }
    }

    #[test]
    fn a_proxy_that_cannot_be_used_is_named_without_its_password() {
        let mistake = route(&[("ALL_PROXY", "gopher://me:sesame@general.test")], "https://chat.test").unwrap_err();
        assert_eq!(mistake, "ALL_PROXY is not the address of an HTTP or SOCKS proxy");
    }
}
