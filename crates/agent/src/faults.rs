//! Handles a fault on a protected page. Inside a copy's bytes it is a race. Elsewhere on the page,
//! the page is opened for one instruction, which the processor's trap flag then reports.

use crate::libc::{self, PAGE, PROT_READ_WRITE};
use crate::origin::{self, Origin};
use crate::pages::{self, Holder, Touch};
use crate::stack::Stack;
use crate::state::{self, Agent, Inside};
use crate::{follow, memory};
use inflight_races::log::Action;
use inflight_races::{Access, Mode, Region};
use std::cell::Cell;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

const TRAP_FLAG: usize = 0x100;
const WRITE_FAULT: usize = 2;
const STACK_BYTES: usize = 256 << 10;

/// The start of Linux's `ucontext_t`.
#[repr(C)]
pub struct Context {
    _before: [usize; 21],
    instruction: usize,
    flags: usize,
    _segments: usize,
    error: usize,
    _after: [usize; 12],
    pub blocked: u64,
}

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
        return pages::set_protection(&memory::pages_around(&byte), PROT_READ_WRITE);
    }
    let mut is_ours = false;
    on_large_stack(&mut || {
        let inside = Inside::enter();
        is_ours =
            match state::with(|agent| sort(agent, address, context, inside.was_inside))
            {
                Sorted::Race(mode) => {
                    report(address, mode, context.instruction);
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
    if let Some(holder) = follow::holder() {
        pages.hold(holder, &protected);
        return Sorted::Retry;
    }
    // gVisor does not say what kind of fault it was.
    let is_write = if context.error == 0 {
        !pages.is_unreadable(address)
    } else {
        context.error & WRITE_FAULT != 0
    };
    let mode = if is_write { Mode::Write } else { Mode::Read };
    let is_delayed = |work: &_| checker.awaits_host_function(work);
    match pages.touch(&Region::at(address), mode, is_delayed) {
        Touch::Race if !is_agent => return Sorted::Race(mode),
        Touch::Unprotected => {}
        Touch::Race | Touch::Neighbour => {
            pages.count_step(address, is_delayed);
            if pages.protected_with(address).is_some() {
                pages.hold(
                    Holder::Instruction(origin::thread()),
                    &(address..address + 1),
                );
                context.flags |= TRAP_FLAG;
                IS_STEPPING.set(true);
                HAS_STEPPED.set(true);
            }
            agent.count_unwatched();
        }
    }
    Sorted::Retry
}

/// Returns whether the trap ends one of the agent's steps.
pub fn stepped(context: &mut Context) -> bool {
    // A handler that stepped in the middle of this step has already ended both.
    let is_ours = HAS_STEPPED.get() && context.flags & TRAP_FLAG != 0;
    if IS_STEPPING.get() && !state::holds_lock() {
        IS_STEPPING.set(false);
        on_large_stack(&mut || {
            state::with(|agent| {
                agent.pages.let_go(Holder::Instruction(origin::thread()))
            })
        });
    } else if !is_ours {
        return false;
    }
    context.flags &= !TRAP_FLAG;
    true
}

fn report(address: usize, mode: Mode, instruction: usize) {
    let origin = Origin::new(Action::Cpu, "", Stack::unknown());
    let mut access =
        Access { region: Region::at(address), mode, origin: origin.clone().into() };
    // First, since another thread may wait for the copy while the stack is taken.
    let (conflicts, judged) = state::with(|agent| {
        (agent.checker.access_on_host(&access), agent.host_accesses)
    });
    let Some(stack) = Stack::of_access(Some(instruction)) else {
        return state::with(|agent| {
            agent.pages.give_up(address);
            agent.count_unwatched();
        });
    };
    if stack.is_other_thread && is_overtaken(judged) {
        return;
    }
    access.origin =
        Origin { stack, operator: crate::torch::operator(), ..origin }.into();
    state::with(|agent| agent.judge_on_host(conflicts, &access));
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
    let Some(stack) = spare.or_else(|| libc::map_pages(STACK_BYTES)) else {
        return work();
    };
    // SAFETY: the stack is this call's alone, and its top is aligned. `run` does not unwind.
    unsafe { switch(&mut work, run, stack + STACK_BYTES - PAGE) };
    if !SPARE
        .iter()
        .any(|place| place.compare_exchange(0, stack, SeqCst, SeqCst).is_ok())
    {
        // SAFETY: it was mapped with this size, and is no longer in use.
        unsafe { libc::munmap(stack, STACK_BYTES) };
    }
}
