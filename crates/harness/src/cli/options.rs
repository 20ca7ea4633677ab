use std::ffi::OsString;
use std::path::{Path, PathBuf};

#[derive(clap::Args, Clone, Debug, Default)]
pub struct Options {
    /// Measure on this GPU, and fail if it is not there [default: 0]
    #[arg(long, value_name = "N")]
    pub device: Option<usize>,
    /// Take fewer samples of smaller workloads
    #[arg(long)]
    pub quick: bool,
    /// Write the JSON and SVG files here [default: target/inflight in a checkout, and
    /// inflight-results elsewhere]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Print the recording as one line of JSON in place of the tables
    #[arg(long)]
    pub json: bool,
    /// Show the book's recording and measure nothing
    #[arg(long, conflicts_with_all = ["device", "require_gpu"])]
    pub recorded: bool,
    /// Fail if there is no GPU, where the default is to show the book's recording
    #[arg(long)]
    pub require_gpu: bool,
    /// Shrink the workload until it pins no more than this [default: a quarter of the
    /// available memory]
    #[arg(long, value_name = "MIB", value_parser = clap::value_parser!(u32).range(1..))]
    pub max_pinned: Option<u32>,
    /// For `lab` alone: run this program, exported from the stream lab
    #[arg(long, value_name = "FILE", conflicts_with = "recorded")]
    pub program: Option<PathBuf>,
}

impl Options {
    pub(crate) fn insists_on_gpu(&self) -> bool {
        self.require_gpu || self.device.is_some() || self.program.is_some()
    }

    pub fn folder(&self) -> PathBuf {
        self.out.clone().unwrap_or_else(default_folder)
    }

    /// The flags that would give a child process these options.
    pub fn to_args(&self) -> Vec<OsString> {
        // A program goes to one experiment, which needs no child.
        let Self {
            device,
            quick,
            out,
            json,
            recorded,
            require_gpu,
            max_pinned,
            program: _,
        } = self;
        let switches = [
            ("quick", quick),
            ("json", json),
            ("recorded", recorded),
            ("require-gpu", require_gpu),
        ];
        let mut args: Vec<OsString> = Vec::new();
        args.extend(
            switches
                .iter()
                .filter(|(_, on)| **on)
                .map(|(flag, _)| format!("--{flag}").into()),
        );
        args.extend(device.map(|device| format!("--device={device}").into()));
        args.extend(max_pinned.map(|limit| format!("--max-pinned={limit}").into()));
        args.extend(
            out.as_ref().map(|out| {
                [OsString::from("--out="), out.into()].into_iter().collect()
            }),
        );
        args
    }
}

/// The root of the book's checkout, if the program is run in it or by its `cargo run`.
pub fn checkout() -> Option<PathBuf> {
    let here = std::env::current_dir().ok()?;
    let by_cargo = std::env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from);
    let root = (by_cargo.as_deref().into_iter().chain(here.ancestors()))
        .find(|root| root.join("examples/pinned_vs_paged").is_dir())?;
    Some(if root == here { PathBuf::new() } else { root.into() })
}

pub fn default_folder() -> PathBuf {
    let results = Path::new("target").join("inflight");
    match checkout() {
        Some(root) => root.join(results),
        // New results join those that are there.
        None if results.is_dir() => results,
        None => "inflight-results".into(),
    }
}
