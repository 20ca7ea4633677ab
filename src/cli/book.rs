//! Where links to the book lead.

use inflight_harness::cli::options::checkout;

#[derive(clap::Args)]
pub struct BookOption {
    /// Link to the book at this address [default: that of `cargo xtask serve` in a checkout,
    /// and no links elsewhere]
    #[arg(long, value_name = "URL", value_parser = parse)]
    book: Option<String>,
}

impl BookOption {
    /// It ends in a slash.
    pub fn address(&self) -> Option<&str> {
        self.book.as_deref().or(checkout().map(|_| "http://127.0.0.1:3000/"))
    }
}

fn parse(text: &str) -> Result<String, &'static str> {
    if !["http://", "https://", "file://"].iter().any(|scheme| text.starts_with(scheme))
    {
        return Err("it must begin with https://, http:// or file://");
    }
    Ok(format!("{}/", text.trim_end_matches("index.html").trim_end_matches('/')))
}
