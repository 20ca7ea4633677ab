//! Stands in front of glibc's reads and writes. On a protected page a system call raises no signal,
//! and fails with EFAULT. So the pages are opened for the call, and what it touched is then judged.

use crate::fields::Fields;
use crate::libc::{self, IoVec, Next};
use crate::memory;
use crate::origin::{self, Origin};
use crate::pages::{Holder, Touch};
use crate::stack::Stack;
use crate::state::{self, Agent, Inside};
use inflight_races::log::Action;
use inflight_races::{Mode, Region};

/// Linux's limit on the buffers of one call.
const MOST_BUFFERS: usize = 1024;
const MESSAGE_BYTES: usize = 56;

#[derive(Clone, Copy)]
enum Buffers {
    One(usize, usize),
    /// With the size and the number of its items, as `fread` has them.
    Items(usize, usize, usize),
    /// An array of `iovec`, and its length.
    Many(usize, usize),
    /// A `msghdr`.
    Message(usize),
}

fn at(address: usize) -> Fields {
    // SAFETY: the program gave this pointer for the kernel to read.
    unsafe { Fields::at(address) }
}

impl Buffers {
    /// Its array of `iovec`, and that array's length.
    fn list(self) -> (usize, usize) {
        let (list, count) = match self {
            Self::Many(list, count) => (list, count as u32 as usize),
            Self::Message(header) if header != 0 => {
                (at(header).word(2), at(header).word(3))
            }
            _ => (0, 0),
        };
        (list, if list == 0 || count > MOST_BUFFERS { 0 } else { count })
    }

    fn each(self) -> impl Iterator<Item = IoVec> {
        let one = match self {
            Self::One(start, bytes) => Some(IoVec { start, bytes }),
            Self::Items(start, size, count) => {
                Some(IoVec { start, bytes: size.saturating_mul(count) })
            }
            _ => None,
        };
        let (list, count) = self.list();
        one.into_iter().chain((0..count).map(move |index| IoVec {
            start: at(list).word(2 * index),
            bytes: at(list).word(2 * index + 1),
        }))
    }

    /// The kernel reads the array and the header too.
    fn pinned(self) -> impl Iterator<Item = std::ops::Range<usize>> {
        let (list, count) = self.list();
        let header = if let Self::Message(start) = self {
            Some(IoVec { start, bytes: MESSAGE_BYTES })
        } else {
            None
        };
        self.each()
            .chain([IoVec { start: list, bytes: count * size_of::<IoVec>() }])
            .chain(header)
            .map(|one| one.start..one.start.saturating_add(one.bytes))
            .filter(|bytes| !bytes.is_empty() && memory::may_be_pinned(bytes))
    }
}

/// Another thread may start a copy on the same page while the call blocks, so this holds the pages
/// whether or not they are protected now.
fn open(buffers: Buffers) -> Option<Holder> {
    // First, since a thread-local can call malloc, and this may be a signal handler.
    buffers.pinned().next()?;
    let _inside = Inside::if_checking()?;
    let (holder, all) =
        (Holder::SystemCall(origin::new_number()), Vec::from_iter(buffers.pinned()));
    libc::keeping_errno(|| {
        state::with(|agent| {
            all.iter().for_each(|bytes| agent.pages.hold(holder, bytes))
        })
    });
    Some(holder)
}

fn close(holder: Holder, name: &str, buffers: Buffers, mode: Mode, result: isize) {
    let _inside = Inside::enter();
    let unit = if let Buffers::Items(_, size, _) = buffers { size } else { 1 };
    let mut left = usize::try_from(result).unwrap_or(0).saturating_mul(unit);
    let touched = buffers.each().map(|IoVec { start, bytes }| {
        let bytes = bytes.min(left);
        left -= bytes;
        Region::new(start, bytes)
    });
    let mut raced = Vec::from_iter(touched);
    state::with(|Agent { pages, checker, .. }| {
        raced.retain(|region| {
            matches!(
                pages.touch(region, mode, |work| checker.awaits_host_function(work)),
                Touch::Race
            )
        });
        pages.let_go(holder);
    });
    for region in raced {
        let origin = Origin::new(
            Action::SystemCall,
            name,
            Stack::of_access(None).unwrap_or_else(Stack::unknown),
        );
        state::with(|agent| agent.access_on_host(region, mode, origin));
    }
}

/// Every argument and result is an integer or a pointer, so a word stands for each. A thread can be
/// cancelled inside the real call, so nothing that needs dropping lasts across it.
macro_rules! interpose {
    ($($mode:ident: $($name:ident($($argument:ident),*) => $buffers:expr,)*;)*) => {
        $($(mod $name {
            use super::{Buffers::*, *};

            pub static NEXT: Next = Next::new(concat!(stringify!($name), "\0"));

            #[cfg_attr(not(test), unsafe(no_mangle))]
            unsafe extern "C" fn $name($($argument: usize),*) -> isize {
                let holder = open($buffers);
                // SAFETY: it is the function that the program meant to call, with its arguments.
                let result = unsafe { NEXT.get::<unsafe extern "C" fn($($argument: usize),*) -> isize>()($($argument),*) };
                if let Some(holder) = holder {
                    libc::keeping_errno(|| close(holder, stringify!($name), $buffers, Mode::$mode, result));
                }
                result
            }
        })*)*

        pub fn resolve() {
            $($($name::NEXT.resolve();)*)*
        }
    };
}

// The mode is what the call does to the memory.
interpose! {
    Read:
    write(file, start, bytes) => One(start, bytes),
    pwrite(file, start, bytes, at) => One(start, bytes),
    pwrite64(file, start, bytes, at) => One(start, bytes),
    writev(file, list, count) => Many(list, count),
    pwritev(file, list, count, at) => Many(list, count),
    pwritev64(file, list, count, at) => Many(list, count),
    pwritev2(file, list, count, at, flags) => Many(list, count),
    pwritev64v2(file, list, count, at, flags) => Many(list, count),
    send(file, start, bytes, flags) => One(start, bytes),
    sendto(file, start, bytes, flags, peer, length) => One(start, bytes),
    sendmsg(file, header, flags) => Message(header),
    fwrite(start, size, count, file) => Items(start, size, count),
    fwrite_unlocked(start, size, count, file) => Items(start, size, count),
    ;
    Write:
    read(file, start, bytes) => One(start, bytes),
    __read_chk(file, start, bytes, room) => One(start, bytes),
    pread(file, start, bytes, at) => One(start, bytes),
    pread64(file, start, bytes, at) => One(start, bytes),
    __pread_chk(file, start, bytes, at, room) => One(start, bytes),
    __pread64_chk(file, start, bytes, at, room) => One(start, bytes),
    readv(file, list, count) => Many(list, count),
    preadv(file, list, count, at) => Many(list, count),
    preadv64(file, list, count, at) => Many(list, count),
    preadv2(file, list, count, at, flags) => Many(list, count),
    preadv64v2(file, list, count, at, flags) => Many(list, count),
    recv(file, start, bytes, flags) => One(start, bytes),
    __recv_chk(file, start, bytes, room, flags) => One(start, bytes),
    recvfrom(file, start, bytes, flags, peer, length) => One(start, bytes),
    recvmsg(file, header, flags) => Message(header),
    fread(start, size, count, file) => Items(start, size, count),
    fread_unlocked(start, size, count, file) => Items(start, size, count),
    __fread_chk(start, room, size, count, file) => Items(start, size, count),
    getrandom(start, bytes, flags) => One(start, bytes),
    ;
}
