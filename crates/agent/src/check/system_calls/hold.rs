//! Keeps a call's pages open while it needs them, and judges what it did to them.

use super::buffers::{Arguments, Buffer, Use};
use crate::check::origin::Origin;
use crate::check::pages::{Holder, Touch};
use crate::check::sharing::messages::{self, Message};
use crate::check::state::{self, Agent};
use crate::check::{forks, memory};
use crate::shared::inside::{self, Inside};
use crate::shared::loader::Next;
use crate::shared::os;
use crate::shared::stack::Stack;
use crate::sys::libc;
use inflight_races::{Mode, Region};
use inflight_wire::log::Action;
use std::ops::Range;

type Function =
    unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, usize) -> isize;

/// Calls `next` with `passed`. The places in `uses` are those of `given`. A thread can be cancelled
/// inside the real call, so nothing that needs dropping lasts across it.
///
/// # Safety
/// They must be the arguments of the program's call, and `uses` must describe that function.
#[inline(always)]
pub unsafe fn call(
    next: &Next,
    passed: &Arguments,
    uses: &[Use],
    given: &Arguments,
) -> isize {
    let [a, b, c, d, e, f, g] = *passed;
    // SAFETY: the caller's promise. A function does not look at arguments that it does not take.
    unsafe {
        let may_matter = match *uses {
            [Use::HidesIo] => true,
            // Locks are by far the most frequent.
            [Use::Keeps(Buffer::Fixed(at, bytes))] => {
                memory::may_be_pinned(&(given[at]..given[at].saturating_add(bytes)))
            }
            _ => memory::has_ever_pinned(),
        };
        let holder = may_matter.then(|| open(uses, given)).flatten();
        let message =
            messages::is_followed().then(|| messages::of(next.name(), a)).flatten();
        if message == Some(Message::Sends) {
            messages::send();
        }
        let result = next.get::<Function>()(a, b, c, d, e, f, g);
        if message == Some(Message::Receives) && result as i32 != -1 {
            messages::receive(os::now());
        }
        if let Some(holder) = holder {
            os::keeping_errno(|| close(holder, next.name(), uses, given, result));
        }
        if message.is_some() {
            forks::watch_again();
        }
        result
    }
}

fn buffer(own: &Use) -> Option<Buffer> {
    match *own {
        Use::Moves(_, one)
        | Use::Touches(_, one)
        | Use::May(one)
        | Use::Keeps(one)
        | Use::Queues(one) => Some(one),
        Use::Collects(at) => Some(Buffer::Request(at)),
        Use::HidesIo => None,
    }
}

/// Another thread may start a copy on the same page while the call blocks, so this holds the pages
/// whether or not they are protected now.
///
/// # Safety
/// As for `call`.
unsafe fn open(uses: &[Use], given: &Arguments) -> Option<Holder> {
    if matches!(uses, [Use::HidesIo]) {
        memory::note_unseen_io();
        return None;
    }
    // SAFETY: the caller's promise.
    let each_pinned = |one: Buffer, found: &mut dyn FnMut(Range<usize>)| unsafe {
        one.each(given, &mut |bytes, _| {
            if memory::may_be_pinned(&bytes) {
                found(bytes)
            }
        })
    };
    // First, since a thread-local can call malloc, and this may be a signal handler.
    let mut has_pinned = false;
    uses.iter()
        .filter_map(buffer)
        .for_each(|one| each_pinned(one, &mut |_| has_pinned = true));
    let _inside = has_pinned.then(state::enter)??;
    let (holder, mut holds) = (Holder::SystemCall(inside::new_number()), Vec::new());
    for own in uses {
        match *own {
            Use::Keeps(one) => {
                each_pinned(one, &mut |bytes| holds.push((Holder::Lock, bytes)))
            }
            Use::Queues(one) => {
                // SAFETY: the caller's promise.
                for (request, data) in unsafe { one.requests(given) } {
                    let start = &raw const *request as usize;
                    holds.extend(
                        [start..start + size_of_val(request), data]
                            .map(|bytes| (Holder::Aio(start), bytes)),
                    );
                }
            }
            _ => buffer(own).into_iter().for_each(|one| {
                each_pinned(one, &mut |bytes| holds.push((holder, bytes)))
            }),
        }
    }
    os::keeping_errno(|| {
        state::with(|agent| {
            holds.iter().for_each(|(holder, bytes)| agent.pages.hold(*holder, bytes));
            agent.count_unwatched();
        })
    });
    Some(holder)
}

/// # Safety
/// As for `call`.
unsafe fn touched(
    own: &Use,
    name: &str,
    given: &Arguments,
    result: isize,
) -> Vec<(Range<usize>, Mode)> {
    // SAFETY: the caller's promise. Only the pointers that the call has just used are followed.
    unsafe {
        match *own {
            Use::Moves(mode, one) => one
                .moved(given, result)
                .into_iter()
                .map(|bytes| (bytes, mode))
                .collect(),
            Use::Touches(mode, one) if result as i32 != -1 => {
                let mut first = None;
                one.each(given, &mut |bytes, _| _ = first.get_or_insert(bytes));
                Vec::from_iter(
                    first
                        .filter(|bytes| !bytes.is_empty())
                        .map(|bytes| (bytes.start..bytes.start + 1, mode)),
                )
            }
            Use::Queues(one) if result as i32 == 0 => {
                Vec::from_iter(one.requests(given).filter_map(|(request, data)| {
                    let listed = name
                        .starts_with("lio")
                        .then_some(request.aio_lio_opcode as u32);
                    let is = |word, opcode| {
                        listed.map_or(name.contains(word), |own| own == opcode)
                    };
                    let modes = [
                        (is("read", libc::LIO_READ), Mode::Write),
                        (is("write", libc::LIO_WRITE), Mode::Read),
                    ];
                    modes
                        .into_iter()
                        .find(|(applies, _)| *applies)
                        .map(|(_, mode)| (data, mode))
                }))
            }
            _ => Vec::new(),
        }
    }
}

/// # Safety
/// As for `call`.
unsafe fn close(
    holder: Holder,
    name: &str,
    uses: &[Use],
    given: &Arguments,
    result: isize,
) {
    let _inside = Inside::enter();
    // SAFETY: the caller's promise.
    let all = uses.iter().flat_map(|own| unsafe { touched(own, name, given, result) });
    let mut raced = Vec::from_iter(
        all.map(|(bytes, mode)| (Region::new(bytes.start, bytes.len()), mode)),
    );
    state::with(|Agent { pages, checker, .. }| {
        raced.retain(|(region, mode)| {
            matches!(
                pages.touch(region, *mode, |work| checker.awaits_host_function(work)),
                Touch::Race
            )
        });
        pages.let_go(holder);
        if let [Use::Collects(at)] = *uses {
            pages.let_go(Holder::Aio(given[at]));
        }
    });
    for (region, mode) in raced {
        let origin = Origin::new(
            Action::SystemCall,
            name,
            Stack::of_access(None).unwrap_or_else(Stack::unknown),
        );
        state::with(|agent| agent.access_on_host(region, mode, origin));
    }
}
