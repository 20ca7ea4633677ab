//! What may be written down of a command. Its arguments can hold tokens and passwords.

use crate::paths;
use std::path::Path;
use std::process::Command;

const SCRIPTS: [&str; 7] = ["py", "pyz", "ipynb", "sh", "jl", "js", "R"];

/// The program and its script, with `None` for each word that is left out.
pub struct Words(Vec<Option<String>>);

impl Words {
    pub fn of(command: &Command) -> Self {
        let given =
            Vec::from_iter(command.get_args().map(|word| word.to_string_lossy()));
        let program = command.get_program().to_string_lossy();
        let is_python = Path::new(&*program)
            .file_name()
            .is_some_and(|name| name.to_string_lossy().starts_with("python"));
        let is_script = |word: &str| {
            let path = Path::new(word);
            path.extension()
                .is_some_and(|end| SCRIPTS.iter().any(|known| end == *known))
                && path.is_file()
        };
        let script = given.iter().position(|word| is_script(word));
        // Python's own flags come first, and `-m` is the last of them.
        let module = given
            .iter()
            .take_while(|word| word.starts_with('-'))
            .position(|word| word == "-m")
            .filter(|_| is_python);
        let word = |(at, word): (usize, &std::borrow::Cow<str>)| match () {
            _ if Some(at) == script => Some(paths::as_typed(word)),
            _ => module
                .is_some_and(|flag| at == flag || at == flag + 1)
                .then(|| word.to_string()),
        };
        Self(
            [Some(paths::as_typed(&program))]
                .into_iter()
                .chain(given.iter().enumerate().map(word))
                .collect(),
        )
    }

    pub fn kept(self) -> Vec<String> {
        self.0.into_iter().flatten().collect()
    }

    /// With dots for what is left out.
    pub fn for_a_shell(mut self) -> String {
        self.0.dedup_by(|a, b| a.is_none() && b.is_none());
        let quoted = |word: &Option<String>| {
            word.as_deref()
                .and_then(|word| shlex::try_quote(word).ok())
                .map_or("...".into(), String::from)
        };
        Vec::from_iter(self.0.iter().map(quoted)).join(" ")
    }
}

#[test]
fn only_the_program_and_its_script_are_kept() {
    let folder = tempfile::tempdir().unwrap();
    let script = folder.path().join("my $train.py");
    std::fs::write(&script, "").unwrap();
    let shown = |words: &[&str]| {
        Words::of(Command::new(words[0]).args(&words[1..])).for_a_shell()
    };
    let script = script.to_str().unwrap();
    assert_eq!(
        shown(&["torchrun", "--nproc", "2", script, "--hf-token", "a.py"]),
        "torchrun ... 'my $train.py' ..."
    );
    assert_eq!(
        shown(&["/opt/me/bin/python3", "-m", "pkg.train", "-m", "secret"]),
        "python3 -m pkg.train ..."
    );
    assert_eq!(shown(&["./train", "-m", "secret"]), "./train ...");
}
