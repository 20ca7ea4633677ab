//! Paths as reports give them. People attach reports to bug reports, and a whole path names its owner.

use std::env;
use std::path::{Component, Path};

/// An installed file is known by its path after one of these, less so many folders.
const INSTALLED: [(&str, usize); 7] = [
    ("/site-packages/", 0),
    ("/dist-packages/", 0),
    ("/registry/src/", 1),
    ("/git/checkouts/", 0),
    ("/rustlib/src/", 0),
    ("/torchinductor_", 1),
    ("/lib/python3", 1),
];
const PROJECT_FILES: [&str; 5] =
    [".git", "pyproject.toml", "setup.py", "Cargo.toml", "CMakeLists.txt"];

/// Within its package, the working folder or its own project. Failing those, its name alone.
pub fn shown(file: &str) -> String {
    let in_package = INSTALLED.iter().find_map(|&(mark, skipped)| {
        file.rsplit_once(mark)?.1.splitn(skipped + 1, '/').nth(skipped)
    });
    let path = Path::new(in_package.unwrap_or(file));
    if !path.has_root() && !path.starts_with(Component::ParentDir) {
        return path.display().to_string();
    }
    // From the home folder's parent, a relative path would still begin with the user's name.
    let home = env::home_dir().unwrap_or_default();
    let hides_user = |root: &Path| {
        root.parent().is_some() && (root == home || !home.starts_with(root))
    };
    let here = env::current_dir()
        .ok()
        .filter(|here| path.starts_with(here) && hides_user(here));
    let project = || {
        path.ancestors().skip(1).find(|root| {
            root.has_root()
                && hides_user(root)
                && PROJECT_FILES.iter().any(|name| root.join(name).exists())
        })
    };
    let root = here.as_deref().or_else(project).or(path.parent()).unwrap_or(path);
    path.strip_prefix(root).unwrap_or(path).display().to_string()
}

/// A word of a command, as it stands unless it leads out of the working folder.
pub fn as_typed(word: &str) -> String {
    if word.starts_with("./") { word.into() } else { shown(word) }
}

/// For text that may have any path in it.
pub fn without_home(text: &str) -> String {
    let home = env::home_dir().filter(|home| home.parent().is_some());
    home.map_or(text.into(), |home| {
        text.replace(&home.join("").display().to_string(), "~/")
    })
}

#[test]
fn no_path_says_where_it_is_installed_or_whose_it_is() {
    let here = env::current_dir().unwrap();
    for (file, expected) in [
        (
            "/home/a/.cargo/registry/src/index-1f/cudarc-0.19/src/x.rs",
            "cudarc-0.19/src/x.rs",
        ),
        ("/venv/lib/python3.12/site-packages/torch/x.py", "torch/x.py"),
        ("/usr/lib/python3.12/json/encoder.py", "json/encoder.py"),
        ("/tmp/torchinductor_alice/ab/c.py", "ab/c.py"),
        ("/home/a/my-packages/x.py", "x.py"),
        ("../../home/a/x.py", "x.py"),
        ("<frozen runpy>", "<frozen runpy>"),
        (here.join("src/x.rs").to_str().unwrap(), "src/x.rs"),
        (here.with_file_name("check").join("src/x.rs").to_str().unwrap(), "src/x.rs"),
    ] {
        assert_eq!(shown(file), expected);
    }
}
