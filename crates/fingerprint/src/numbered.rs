//! A line of a lesson that ends in a number, as in `stream.synchronize()?; // 3`, is a
//! call on a timeline. This reads those lines, and writes the copy of a lesson that
//! reports them. The copy has the lesson's line numbers.

/// The line by which a lesson takes in the shared kernels, and the attribute above it.
pub const KERNELS: &str = "pub mod kernels;";
pub const KERNELS_PATH: &str = "#[path = \"../shared/kernels.rs\"]";

/// Calls in which the host waits for the GPU, or for a thread.
const WAITS: [&str; 4] = ["synchronize", "as_slice", "clone_dtoh", "next"];

pub struct Numbered<'a> {
    pub number: u32,
    /// The line is these three, and then its number.
    before: &'a str,
    expression: &'a str,
    after: &'a str,
}

impl<'a> Numbered<'a> {
    pub fn read(line: &'a str) -> Option<Self> {
        let is_python = line.contains("  # ");
        let (code, number) = line.rsplit_once(if is_python { "  # " } else { "//" })?;
        let (code, number) = (code.trim_end(), number.trim().parse().ok()?);
        let body = code.trim_start();
        if body.is_empty() || body.starts_with("//") {
            return None;
        }
        let skipped = match body.starts_with("let ") {
            _ if is_python => None,
            true => body.find(" = ").map(|at| at + 3),
            false => body.find(" => ").map(|at| at + 4),
        };
        let (before, rest) =
            code.split_at(code.len() - body.len() + skipped.unwrap_or(0));
        let (expression, after) =
            rest.split_at(rest.trim_end_matches([';', ',']).len());
        Some(Self { number, before, expression, after })
    }

    /// As a figure's key shows it: without the plumbing of `Result`.
    pub fn call(&self) -> String {
        let inner =
            self.expression.strip_prefix("Ok(").and_then(|e| e.strip_suffix(')'));
        let call = inner.unwrap_or(self.expression).trim_end_matches('?');
        call.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// The line, with a guard that lasts as long as its expression.
    fn traced(&self) -> Result<String, &'static str> {
        let Self { number, before, expression, after } = self;
        let call = self.call();
        let whole = expression.parse::<proc_macro2::TokenStream>().is_ok();
        let (callee, arguments) = last_call(&call)
            .filter(|(callee, _)| whole && !callee.starts_with('.'))
            .ok_or("a numbered line must hold one whole call")?;
        let (receiver, name) = callee.rsplit_once('.').unwrap_or(("", callee));
        let on = |stream: &str| format!(".on({stream:?}, &({stream}))");
        let copy = |host: &str| {
            let stream = if receiver.is_empty() { String::new() } else { on(receiver) };
            format!("Role::Pinned).copying(({host}).address()){stream}")
        };
        let kind = match (name, &arguments[..]) {
            ("memcpy_htod" | "memcpy_htod_sync", [host, _]) => copy(host),
            ("memcpy_dtoh", [_, host]) => copy(host),
            (_, [stream, ..]) if name.starts_with("kernels::") => {
                format!("Role::Kernel){}", on(stream))
            }
            ("copy_from_slice", _) => "Role::Pinning)".into(),
            // A transfer's, unlike a stream's, which takes an event.
            ("wait", [""]) => "Role::Waiting)".into(),
            _ if WAITS.contains(&name) => "Role::Waiting)".into(),
            _ => "Role::Host)".into(),
        };
        Ok(format!(
            "{before}{{ use inflight_harness::measure::numbered::{{Call, HostMemory, Role}}; \
             let _call = Call::new({number}, {call:?}, {kind}.begin(); {expression} }}{after}"
        ))
    }
}

/// What the last call of a chain calls, and its arguments.
fn last_call(chain: &str) -> Option<(&str, Vec<&str>)> {
    let (mut last, mut start, mut depth) = (None, 0, 0);
    for (at, character) in chain.char_indices() {
        match (character, depth) {
            ('(', 0) => (last, start) = (Some((&chain[..at], Vec::new())), at + 1),
            (',' | ')', 1) => {
                last.iter_mut().for_each(|(_, all)| all.push(chain[start..at].trim()));
                start = at + 1;
            }
            _ => {}
        }
        depth +=
            i32::from("([{".contains(character)) - i32::from(")]}".contains(character));
    }
    last
}

/// The lesson with its numbered lines traced. It shares the plain lesson's kernels.
pub fn traced(lesson: &str) -> String {
    let line = |(index, line): (usize, &str)| match Numbered::read(line) {
        Some(numbered) => numbered.traced().unwrap_or_else(|cause| {
            format!("compile_error!(\"lesson.rs, line {}: {cause}\");", index + 1)
        }),
        // An included file may have no inner attributes.
        None if line.starts_with("//!") || line.starts_with("#![") => String::new(),
        None if line == KERNELS_PATH => String::new(),
        None if line == KERNELS => "use super::lesson::kernels;".into(),
        None => line.into(),
    };
    lesson.lines().enumerate().map(line).map(|line| line + "\n").collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_numbered_line_is_traced_by_what_it_calls() {
        for (line, call, kind) in [
            (
                "s.memcpy_htod(&h[..f(1, 2)], d)?; // 2",
                "s.memcpy_htod(&h[..f(1, 2)], d)",
                ".copying((&h[..f(1, 2)]).address()).on(\"s\", &(s))",
            ),
            (
                "s.memcpy_dtoh(&d.slice(..1), h) // 2",
                "s.memcpy_dtoh(&d.slice(..1), h)",
                ".copying((h).address()).on(\"s\"",
            ),
            (
                "kernels::cube(all[0], x, y, 1)?; //2",
                "kernels::cube(all[0], x, y, 1)",
                "Role::Kernel).on(\"all[0]\"",
            ),
            (
                "  Wait::Event => e.synchronize(), // 2",
                "e.synchronize()",
                "Role::Waiting).begin()",
            ),
            (
                "let (a, b) = pool.remove( 0 ); // 2",
                "pool.remove( 0 )",
                "Role::Host).begin()",
            ),
            (
                "s.context().synchronize() // 2",
                "s.context().synchronize()",
                "Role::Waiting).begin()",
            ),
            ("Ok(count(host)?) // 2", "count(host)", "Role::Host).begin()"),
        ] {
            let traced = super::traced(line);
            assert!(
                traced.contains(&format!("Call::new(2, {call:?}, "))
                    && traced.contains(kind),
                "{traced}"
            );
            assert!(
                syn::parse_file(&format!("fn f() {{ match 0 {{ {traced} }} }}"))
                    .is_ok()
                    || syn::parse_file(&format!("fn f() {{ {traced} }}")).is_ok()
            );
        }
        for line in ["// 2", "/// f(); // 2", "f(); // 2 of them"] {
            assert_eq!(super::traced(line), format!("{line}\n"));
        }
        for line in [")?; // 2", "f(a, // 2", ".f(); // 2", "let x = 1; // 2"] {
            assert!(
                super::traced(&format!("\n{line}"))
                    .contains("line 2: a numbered line must hold one whole call")
            );
        }
    }
}
