//! Reads from PTX which of a kernel's parameters it stores through, and the size of their elements.
//! It follows registers in the order of the text, so it can miss a store. Sampling may find those.

use super::hint::Hint;
use inflight_races::Mode;
use std::collections::BTreeMap;

pub fn kernels(ptx: &str) -> Vec<(String, Vec<Hint>)> {
    let lines = ptx.lines().map(|line| line.split("//").next().unwrap_or_default());
    let ptx =
        Vec::from_iter(lines.filter(|line| !line.trim_start().starts_with(".loc")))
            .join("\n");
    let kernel = |entry: &str| {
        let (name, rest) = entry.split_once('(')?;
        let (parameters, body) = rest.split_once(')')?;
        let parameters =
            parameters.split(',').filter_map(|one| one.split_whitespace().last());
        Some((
            name.trim().into(),
            hints(&Vec::from_iter(parameters), body.split(".func").next()?),
        ))
    };
    ptx.split(".entry").skip(1).filter_map(kernel).collect()
}

fn hints(parameters: &[&str], body: &str) -> Vec<Hint> {
    let mut hints = vec![Hint::default(); parameters.len()];
    // For each register, the parameters that its value comes from.
    let mut sources = BTreeMap::<&str, Vec<usize>>::new();
    for statement in body.split(';') {
        let words = statement.split(|c: char| c.is_whitespace() || ",{}".contains(c));
        let mut words = words.filter(|word| {
            !word.is_empty() && !word.ends_with(':') && !word.starts_with('@')
        });
        // The first statement follows directives such as `.maxntid 256, 1, 1`.
        let Some(opcode) = words.find(|word| word.starts_with(char::is_alphabetic))
        else {
            continue;
        };
        let operands = Vec::from_iter(words);
        let address = operands
            .iter()
            .find_map(|word| word.strip_prefix('[')?.split([']', '+']).next());
        let of = |register: &str| sources.get(register).cloned().unwrap_or_default();
        let operation = opcode.split('.').next().unwrap_or_default();
        let mut value = Vec::new();
        match operation {
            "ld" if opcode.contains(".param") => {
                value.extend(parameters.iter().position(|one| Some(*one) == address))
            }
            "ld" | "st" | "atom" | "red" => {
                let bits = opcode
                    .rsplit('.')
                    .next()
                    .and_then(|kind| kind.get(1..)?.parse::<usize>().ok());
                for parameter in address.map(of).unwrap_or_default() {
                    let hint = &mut hints[parameter];
                    hint.element =
                        hint.element.into_iter().chain(bits.map(|bits| bits / 8)).min();
                    if operation != "ld" {
                        hint.is_atomic = operation != "st"
                            && (hint.is_atomic || hint.mode.is_none());
                        hint.mode = Some(Mode::Write);
                    }
                }
            }
            "mov" | "cvta" | "add" | "selp" => {
                value.extend(operands.iter().skip(1).flat_map(|one| of(one)))
            }
            "sub" => value.extend(operands.get(1).into_iter().flat_map(|one| of(one))),
            "mad" => value.extend(operands.get(3).into_iter().flat_map(|one| of(one))),
            _ => {}
        }
        value.sort_unstable();
        value.dedup();
        if let Some(register) = operands.first().filter(|first| first.starts_with('%'))
        {
            sources.insert(register, value);
        }
    }
    hints
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stores_are_traced_to_their_parameters_through_a_reused_register() {
        let ptx = "// .entry nothing(
            .visible .entry scale(.param .u64 .ptr x, .param .u64 y, .param .u64 sum, .param .align 8 .b8 rest[16])
            .maxntid 256, 1, 1
            {
                ld.param.u64 %x, [x]; ld.param.u64 %y, [y]; ld.param.u64 %sum, [sum];
                cvta.to.global.u64 %x, %x;
            LOOP: mad.lo.u64 %at, %i, 16, %x;
                .loc 1 2 3
                ld.global.nc.v4.f32 {%a, %b, %c, %d}, [%at+16];
                add.s64 %at, %y, %i;
                @%p st.global.u8 [%at], %a;
                atom.global.add.f64 %old, [%sum], %a;
            }
            .entry idle() { ret; }";
        let hint =
            |mode, element, is_atomic| Hint { mode, element: Some(element), is_atomic };
        let write = Some(Mode::Write);
        let scale = vec![
            hint(None, 4, false),
            hint(write, 1, false),
            hint(write, 8, true),
            Hint::default(),
        ];
        assert_eq!(kernels(ptx), [("scale".into(), scale), ("idle".into(), vec![])]);
    }
}
