//! `cargo xtask serve`: the book on loopback, with the reader's results and a way to get them.

mod guard;
mod live;
mod process_tree;
mod routes;
mod runner;
mod site;
mod watch;

use crate::say;
use anyhow::{Result, anyhow};
use runner::Runner;
use site::Site;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

#[derive(clap::Args)]
pub struct Options {
    /// 0 picks a free port
    #[arg(long, default_value_t = 3000, value_name = "N")]
    port: u16,
    /// Show the results in this folder, and put new ones there [default: target/inflight]
    #[arg(long, value_name = "DIR")]
    results: Option<PathBuf>,
    /// Stop a run from the page after this long, building included
    #[arg(long, default_value_t = 900, value_name = "SECONDS")]
    time_limit: u32,
}

struct Server {
    root: PathBuf,
    results: PathBuf,
    secrets: guard::Secrets,
    site: Mutex<Site>,
    /// From an edit until the site shows it.
    is_rebuilding: AtomicBool,
    runner: Runner,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn serve(
    root: &Path,
    Options { port, results, time_limit }: Options,
) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(|error| {
        anyhow!("cannot listen on port {port}: {error}. Choose another with --port")
    })?;
    listener.set_nonblocking(true)?;
    let results =
        std::path::absolute(results.unwrap_or(root.join("target").join("inflight")))?;
    let seen = watch::Snapshot::take(root, &results);
    let mut site = Site::build(root)?;
    let found = site.read_results(&results);
    let server = Arc::new(Server {
        root: root.into(),
        results,
        secrets: guard::Secrets::new()?,
        site: Mutex::new(site),
        is_rebuilding: AtomicBool::new(false),
        runner: Runner::new(Duration::from_secs(time_limit.into())),
    });
    let watcher = server.clone();
    std::thread::spawn(move || watch::keep_up_to_date(&watcher, seen));

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        let told_to_stop = process_tree::told_to_stop()?;
        say(&format!(
            "Serving the book at http://{}/?token={} (Ctrl-C stops it)",
            listener.local_addr()?,
            server.secrets.token
        ));
        say(&found);
        let listener = tokio::net::TcpListener::from_std(listener)?;
        tokio::select! {
            outcome = axum::serve(listener, routes::router(server.clone())) => outcome,
            () = told_to_stop => Ok(()),
        }
    });
    server.runner.stop_and_wait();
    Ok(outcome?)
}
