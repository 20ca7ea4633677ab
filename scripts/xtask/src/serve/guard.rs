//! Who may ask for what. The server runs programs, and any site that the reader visits, or any
//! user of the machine, can send it requests.

use anyhow::{Result, anyhow};
use axum::http::{HeaderMap, Uri};

/// Both are new at each start, and neither stands in any page.
pub struct Secrets {
    /// It is printed in the address, and allows everything.
    pub token: String,
    /// It allows only seeing results, because a browser sends a cookie to every port of a host.
    cookie: String,
}

impl Secrets {
    pub fn new() -> Result<Self> {
        Ok(Self { token: new_secret()?, cookie: new_secret()? })
    }

    pub fn may_run(&self, headers: &HeaderMap) -> bool {
        header(headers, "x-inflight-token")
            .is_some_and(|given| is_equal(given, &self.token))
    }

    pub fn may_see_results(&self, headers: &HeaderMap, uri: &Uri) -> bool {
        let cookies = header(headers, "cookie").unwrap_or_default().split(';');
        let mut cookies = cookies.filter_map(|cookie| cookie.split_once('='));
        let mut in_address = uri
            .query()
            .unwrap_or_default()
            .split('&')
            .filter_map(|pair| pair.strip_prefix("token="));
        self.may_run(headers)
            || cookies.any(|(_, given)| is_equal(given, &self.cookie))
            || in_address.any(|given| is_equal(given, &self.token))
    }

    /// Named for the port that the browser uses, so that two servers do not replace each other's.
    pub fn set_cookie(&self, headers: &HeaderMap) -> String {
        let host = header(headers, "host").unwrap_or_default();
        let port = host.rsplit(':').next().and_then(|port| port.parse::<u16>().ok());
        format!(
            "inflight-{}={}; Path=/; HttpOnly; SameSite=Lax",
            port.unwrap_or(80),
            self.cookie
        )
    }
}

fn new_secret() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .map_err(|error| anyhow!("cannot make a token: {error}"))?;
    Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// Another site can point its own name at 127.0.0.1, but cannot forge the Host header. Any
/// port will do, because the near end of an SSH tunnel may have another.
pub fn names_this_machine(headers: &HeaderMap) -> bool {
    header(headers, "host").is_some_and(|host| {
        let with_port =
            host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
        ["localhost", "127.0.0.1", "[::1]"]
            .contains(&with_port.map_or(host, |(name, _)| name))
    })
}

/// Browsers name the origin of every POST, and of any other request from another site's script.
pub fn comes_from_the_book(headers: &HeaderMap, is_post: bool) -> bool {
    match headers.get("origin") {
        None => !is_post,
        Some(origin) => {
            origin.as_bytes().strip_prefix(b"http://")
                == header(headers, "host").map(str::as_bytes)
        }
    }
}

/// Takes the same time wherever the first difference is.
fn is_equal(given: &str, secret: &str) -> bool {
    let difference =
        given.bytes().zip(secret.bytes()).fold(0, |all, (a, b)| all | (a ^ b));
    given.len() == secret.len() && difference == 0
}
