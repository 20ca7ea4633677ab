//! Races between processes that share memory. Their clocks are joined by time: one process can order
//! its work before another's only by a message or an event that it sends before the other receives one.

use std::collections::BTreeMap;
use std::ops::Range;

/// The time of what has not happened.
pub const NEVER: u64 = u64::MAX;

/// Times are those of one clock for the whole machine.
#[derive(Clone, Debug, PartialEq)]
pub struct SharedAccess {
    pub process: usize,
    /// The same for all accesses from one place in that process.
    pub site: usize,
    pub buffer: u64,
    /// Counted from the buffer's start.
    pub bytes: Range<u64>,
    pub writes: bool,
    /// Whether it is known to touch all of those bytes.
    pub is_exact: bool,
    pub queued: u64,
    /// The last time before that at which its process received anything.
    pub received: u64,
    /// The last wait for another process's event that it follows.
    pub awaited: u64,
    /// When its process learnt that it had ended.
    pub ended: u64,
    /// The first time after that at which its process sent anything.
    pub released: u64,
    /// When its process first recorded a shared event that follows it.
    pub signalled: u64,
}

impl SharedAccess {
    /// A process that ends with no other message has still told whoever waits for it.
    fn is_told_to(&self, later: &Self) -> bool {
        (if self.released == NEVER { self.ended } else { self.released })
            <= later.received
    }

    /// If not, only memory that the other process polls can have ordered them.
    pub fn may_run_beside(&self, later: &Self) -> bool {
        later.queued < self.ended
    }
}

/// Gives `found` each pair that conflicts and that nothing seen orders, with the earlier one first.
pub fn between_processes(
    mut all: Vec<SharedAccess>,
    mut found: impl FnMut(&SharedAccess, &SharedAccess),
) {
    all.sort_by_key(|one| (one.buffer, one.queued));
    for of_buffer in all.chunk_by(|a, b| a.buffer == b.buffer) {
        // For each process, the other processes' latest accesses that it has not been told of.
        let mut untold = BTreeMap::from_iter(
            of_buffer.iter().map(|one| (one.process, BTreeMap::new())),
        );
        for later in of_buffer {
            for (&process, earlier) in &mut untold {
                let Range { start, end } = later.bytes;
                if process != later.process {
                    earlier.insert(
                        (later.process, later.site, start, end, later.writes),
                        later,
                    );
                    continue;
                }
                earlier.retain(|_, one| !one.is_told_to(later));
                for one in earlier.values() {
                    let overlaps = one.bytes.start < end && start < one.bytes.end;
                    if overlaps
                        && (one.writes || later.writes)
                        && one.signalled > later.awaited
                    {
                        found(one, later);
                    }
                }
            }
        }
    }
}

#[test]
fn only_a_message_or_an_event_that_comes_in_between_orders_two_processes() {
    let write = SharedAccess {
        process: 0,
        site: 0,
        buffer: 1,
        bytes: 0..8,
        writes: true,
        is_exact: true,
        queued: 10,
        received: 0,
        awaited: 0,
        ended: 20,
        released: 30,
        signalled: NEVER,
    };
    let read = SharedAccess {
        process: 1,
        writes: false,
        queued: 50,
        ended: 60,
        released: NEVER,
        ..write.clone()
    };
    let races = |first: &SharedAccess, second: SharedAccess| {
        let mut count = 0;
        between_processes(vec![second, first.clone()], |_, _| count += 1);
        count
    };
    let received = |received| SharedAccess { received, ..read.clone() };
    assert_eq!([0, 25, 35].map(|at| races(&write, received(at))), [1, 1, 0]);
    let signalled =
        SharedAccess { signalled: 12, ended: NEVER, released: NEVER, ..write.clone() };
    assert_eq!(
        [11, 13]
            .map(|awaited| races(&signalled, SharedAccess { awaited, ..received(35) })),
        [1, 0]
    );
    for apart in [
        SharedAccess { bytes: 8..9, ..read.clone() },
        SharedAccess { buffer: 2, ..read.clone() },
        SharedAccess { process: 0, ..read.clone() },
    ] {
        assert_eq!(races(&write, apart), 0);
    }
    assert_eq!(races(&SharedAccess { writes: false, ..write }, read), 0);
}
