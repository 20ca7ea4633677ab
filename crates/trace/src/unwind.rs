//! Finds the callers of a native sample, from the copy of its stack and its files' unwinding tables.

use framehop::ExplicitModuleSectionInfo;
use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use inflight_wire::Frame;
use inflight_wire::events::{Module, Sample};
use object::{Object, ObjectSection, ReadCache};
use std::collections::HashMap;

const MOST_FRAMES: usize = 48;

/// Samples in the order of their times, each with its thread and the number of its stack.
#[derive(Default)]
pub struct Unwound {
    pub samples: Vec<(u64, u32, usize)>,
    pub stacks: Vec<Vec<Frame>>,
}

fn tables(module: &Module) -> Option<framehop::Module<Vec<u8>>> {
    let file = ReadCache::new(std::fs::File::open(&module.file).ok()?);
    let file = object::File::parse(&file).ok()?;
    let range = |name| {
        file.section_by_name(name).map(|one| one.address()..one.address() + one.size())
    };
    let data = |name| Some(file.section_by_name(name)?.data().ok()?.to_vec());
    let sections = ExplicitModuleSectionInfo {
        text_svma: range(".text"),
        got_svma: range(".got"),
        eh_frame_svma: range(".eh_frame"),
        eh_frame: data(".eh_frame"),
        eh_frame_hdr_svma: range(".eh_frame_hdr"),
        eh_frame_hdr: data(".eh_frame_hdr"),
        ..Default::default()
    };
    Some(framehop::Module::new(
        module.file.clone(),
        module.range.clone(),
        module.bias,
        sections,
    ))
}

pub fn unwind(mut samples: Vec<Sample>, modules: &[Module]) -> Unwound {
    let (mut unwinder, mut cache) = (UnwinderX86_64::new(), CacheX86_64::new());
    if samples.iter().any(|sample| !sample.words.is_empty()) {
        modules
            .iter()
            .filter_map(tables)
            .for_each(|tables| unwinder.add_module(tables));
    }
    let frame = |&address: &u64| {
        let module = modules.iter().rfind(|module| module.range.contains(&address))?;
        Some(Frame::Native {
            file: module.file.clone(),
            address: address - module.bias,
        })
    };
    let (mut all, mut numbers) = (Unwound::default(), HashMap::new());
    samples.sort_by_key(|sample| sample.time);
    for Sample { time, thread, registers: [rip, rsp, rbp], words } in samples {
        // A word that was left out is no return address, so a zero in its place ends the stack.
        let mut read = |address: u64| {
            let place = address.wrapping_sub(rsp) as usize / 8;
            Ok(words
                .binary_search_by_key(&place, |word| word.0)
                .map_or(0, |at| words[at].1))
        };
        let registers = UnwindRegsX86_64::new(rip, rsp, rbp);
        let mut frames = unwinder.iter_frames(rip, registers, &mut cache, &mut read);
        let next = || Some(frames.next().ok()??.address_for_lookup());
        let addresses = Vec::from_iter(std::iter::from_fn(next).take(MOST_FRAMES));
        let number = *numbers.entry(addresses).or_insert_with_key(|addresses| {
            all.stacks.push(addresses.iter().map_while(frame).collect());
            all.stacks.len() - 1
        });
        all.samples.push((time, thread, number));
    }
    all
}
