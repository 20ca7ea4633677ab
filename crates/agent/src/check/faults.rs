//! Handles a fault on a protected page. Inside a copy's bytes it is a race. Elsewhere on the page,
//! the page is opened for one instruction, which the processor's trap flag then reports.

use super::follow::invocation;
use super::memory;
use super::origin::Origin;
use super::pages::{self, Holder, Touch};
use super::state::{self, Agent};
use super::torch::operators;
use crate::shared::inside::{self, Inside};
use crate::shared::os::{self, PAGE};
use crate::shared::stack::Stack;
use crate::sys::libc;
use inflight_races::{Access, Mode, Region};
use inflight_wire::log::Action;
use std::cell::Cell;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

const TRAP_FLAG: i64 = 0x100;
const WRITE_FAULT: i64 = 2;
const STACK_BYTES: usize = 256 << 10;

/// The interrupted thread's, by `REG_` numbers.
pub type Context = libc::gregset_t;
const FLAGS: usize = libc::REG_EFL as usize;

thread_local! {
    static IS_STEPPING: Cell<bool> = const { Cell::new(false) };
    static HAS_STEPPED: Cell<bool> = const { Cell::new(false) };
    static CHANGES_SEEN: Cell<u64> = const { Cell::new(0) };
}

/// Returns whether the fault was the agent's doing, so that the instruction can run again.
pub fn faulted(address: usize, context: &mut Context) -> bool {
    let byte = address..address.saturating_add(1);
    if !memory::may_be_pinned(&byte) {
        return false;
    } else if state::holds_lock() {
        // A call's arguments lie on such a page, or one of the program's handlers has touched it.
        state::PAGE_WAS_FORCED.store(true, SeqCst);
        return pages::set_protection(&memory::pages_around(&byte), pages::OPEN);
    }
    let mut is_ours = false;
    on_large_stack(&mut || {
        let inside = Inside::enter();
        is_ours =
            match state::with(|agent| sort(agent, address, context, inside.was_inside))
            {
                Sorted::Race(mode) => {
                    report(address, mode, context);
                    true
                }
                Sorted::Retry => true,
                Sorted::NotOurs => false,
            };
    });
    is_ours
}

enum Sorted {
    Race(Mode),
    Retry,
    NotOurs,
}

fn sort(
    agent: &mut Agent,
    address: usize,
    context: &mut Context,
    is_agent: bool,
) -> Sorted {
    let Agent { pages, checker, .. } = agent;
    let Some(protected) = pages.protected_with(address) else {
        // Another thread may have opened the page since the fault.
        let has_changed = CHANGES_SEEN.replace(pages.changes) != pages.changes;
        return if has_changed { Sorted::Retry } else { Sorted::NotOurs };
    };
    if let Some(holder) = invocation::holder() {
        pages.hold(holder, &protected);
        return Sorted::Retry;
    }
    let error = context[libc::REG_ERR as usize];
    // gVisor does not say what kind of fault it was.
    let is_write = if error == 0 {
        !pages.is_unreadable(address)
    } else {
        error & WRITE_FAULT != 0
    };
    let mode = if is_write { Mode::Write } else { Mode::Read };
    let is_delayed = |work: &_| checker.awaits_host_function(work);
    match pages.touch(&Region::at(address), mode, is_delayed) {
        Touch::Race if !is_agent => return Sorted::Race(mode),
        Touch::Unprotected => {}
        Touch::Race | Touch::Neighbour => {
            pages.count_step(address, is_delayed);
            if pages.protected_with(address).is_some() {
                step(pages, address, context);
            }
            agent.count_unwatched();
        }
    }
    Sorted::Retry
}

/// Opens the page for one instruction.
fn step(pages: &mut pages::Pages, address: usize, context: &mut Context) {
    pages.hold(Holder::Instruction(inside::thread()), &(address..address + 1));
    context[FLAGS] |= TRAP_FLAG;
    IS_STEPPING.set(true);
    HAS_STEPPED.set(true);
}

/// Returns whether the trap ends one of the agent's steps.
pub fn stepped(context: &mut Context) -> bool {
    // A handler that stepped in the middle of this step has already ended both.
    let is_ours = HAS_STEPPED.get() && context[FLAGS] & TRAP_FLAG != 0;
    if IS_STEPPING.get() && !state::holds_lock() {
        IS_STEPPING.set(false);
        on_large_stack(&mut || {
            state::with(|agent| {
                agent.pages.let_go(Holder::Instruction(inside::thread()))
            })
        });
    } else if !is_ours {
        return false;
    }
    context[FLAGS] &= !TRAP_FLAG;
    true
}

fn report(address: usize, mode: Mode, context: &mut Context) {
    let instruction = context[libc::REG_RIP as usize] as usize;
    let origin = Origin::new(Action::Cpu, "", Stack::unknown());
    let mut access =
        Access { region: Region::at(address), mode, origin: origin.clone().into() };
    // First, since another thread may wait for the copy while the stack is taken.
    let (conflicts, judged) =
        state::with(|agent| (agent.conflicts_on_host(&access), agent.host_accesses));
    let Some(stack) = Stack::of_access(Some(instruction)) else {
        return state::with(|agent| {
            agent.pages.give_up(address);
            agent.count_unwatched();
        });
    };
    let (is_new, has_others) = state::with(|agent| match agent.is_suppressing {
        true => agent.pages.note_racer(
            &access.region,
            mode,
            if stack.is_other_thread { 0 } else { stack.id() },
        ),
        false => (true, false),
    });
    if is_new && !(stack.is_other_thread && (has_others || is_overtaken(judged))) {
        access.origin =
            Origin { stack, operator: operators::running(), ..origin }.into();
        let delay = state::with(|agent| {
            agent.judge_on_host(conflicts, &access);
            agent
                .provoker
                .as_mut()?
                .delay_on_host(&access.origin, &mut agent.findings.log)
        });
        std::thread::sleep(delay.unwrap_or_default());
    }
    state::with(|agent| {
        if agent.pages.pass_racer(address, mode) {
            step(&mut agent.pages, address, context);
        }
        agent.count_unwatched();
    });
}

/// A worker of a parallel operator has no Python frames. The thread that has them does a share of
/// the work too, so it is given a moment to fault and report the same race with its line.
fn is_overtaken(judged: u64) -> bool {
    static WAITS_IN_VAIN: AtomicU32 = AtomicU32::new(0);
    for _ in 0..if WAITS_IN_VAIN.load(SeqCst) < 64 { 50 } else { 0 } {
        std::thread::sleep(Duration::from_millis(1));
        if state::with(|agent| agent.host_accesses) != judged {
            return true;
        }
    }
    WAITS_IN_VAIN.fetch_add(1, SeqCst);
    false
}

/// A handler may be on an alternate stack of a few kilobytes. All signals are blocked, so nothing
/// else can take that stack for free meanwhile.
fn on_large_stack(mut work: &mut dyn FnMut()) {
    static SPARE: [AtomicUsize; 32] = [const { AtomicUsize::new(0) }; 32];
    extern "C" fn run(work: &mut &mut dyn FnMut()) {
        work();
    }
    /// The directives let an unwinder get back to the old stack.
    #[unsafe(naked)]
    unsafe extern "C" fn switch(
        work: &mut &mut dyn FnMut(),
        run: extern "C" fn(&mut &mut dyn FnMut()),
        top: usize,
    ) {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "push rbp",
            ".cfi_def_cfa_offset 16",
            ".cfi_offset rbp, -16",
            "mov rbp, rsp",
            ".cfi_def_cfa_register rbp",
            "mov rsp, rdx",
            "call rsi",
            "leave",
            ".cfi_def_cfa rsp, 8",
            "ret",
            ".cfi_endproc",
        )
    }
    let spare =
        SPARE.iter().map(|place| place.swap(0, SeqCst)).find(|&stack| stack != 0);
    let Some(stack) = spare.or_else(|| os::map_pages(STACK_BYTES, None)) else {
        return work();
    };
    // SAFETY: the stack is this call's alone, and its top is aligned. `run` does not unwind.
    unsafe { switch(&mut work, run, stack + STACK_BYTES - PAGE) };
    if !SPARE
        .iter()
        .any(|place| place.compare_exchange(0, stack, SeqCst, SeqCst).is_ok())
    {
        // SAFETY: it was mapped with this size, and is no longer in use.
        unsafe { os::unmap_pages(stack, STACK_BYTES) };
    }
}
