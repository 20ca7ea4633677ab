//! The ways in which a function's arguments name memory.

use crate::shared::os::{self, PAGE};
use crate::sys::libc;
use inflight_races::Mode;
use std::ops::Range;

/// Every argument is an integer or a pointer, so a word stands for each. `syscall` has seven.
pub type Arguments = [usize; 7];

/// Linux's limit on the buffers, or the messages, of one call.
const MOST_BUFFERS: usize = 1024;

/// Each number is the place of an argument.
#[derive(Clone, Copy)]
pub enum Buffer {
    /// A path or a struct, which is no longer than a page.
    Small(usize),
    /// A struct of so many bytes.
    Fixed(usize, usize),
    /// With its length.
    Bytes(usize, usize),
    /// With its length as an `int`, and then the bytes of one element.
    Array(usize, usize, usize),
    /// With the size and the number of its items, as `fread` has them.
    Items(usize, usize, usize),
    /// An array of `iovec`, with its length.
    Vector(usize, usize),
    Message(usize),
    /// An array of `mmsghdr`, with its length.
    Messages(usize, usize),
    Text(usize),
    /// An `aiocb`, or an array of pointers to them with its length.
    Request(usize),
    Requests(usize, usize),
}

/// What the function does with a buffer.
#[derive(Clone, Copy)]
pub enum Use {
    /// It returns how much of it, or how many of its items, it has read or written.
    Moves(Mode, Buffer),
    /// It reads or writes the first byte at least.
    Touches(Mode, Buffer),
    /// The argument may be no pointer at all, or the use depends on other arguments.
    May(Buffer),
    /// The kernel may use it after the call: a lock, a semaphore, or a stream's buffer.
    Keeps(Buffer),
    /// It is in use until `aio_return`, which has the last kind.
    Queues(Buffer),
    Collects(usize),
    /// It sets up I/O whose buffers go to the kernel with no call.
    HidesIo,
}

/// Some memory, and whether it is the data itself, or only describes that.
pub type Visit<'a> = &'a mut dyn FnMut(Range<usize>, bool);

fn span(start: usize, bytes: usize) -> Range<usize> {
    start..start.saturating_add(bytes)
}

/// # Safety
/// It must be null, or an array of that length, which is no longer than `most` if the call can succeed.
unsafe fn array<'a, T>(
    start: usize,
    count: usize,
    most: usize,
    visit: Visit,
) -> &'a [T] {
    if start == 0 || count > most || !start.is_multiple_of(align_of::<T>()) {
        return &[];
    }
    visit(span(start, count * size_of::<T>()), false);
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(start as *const T, count) }
}

/// # Safety
/// As for `array`.
unsafe fn vector(start: usize, count: usize, visit: Visit) {
    // SAFETY: the caller's promise.
    for one in unsafe { array::<libc::iovec>(start, count, MOST_BUFFERS, visit) } {
        visit(span(one.iov_base as usize, one.iov_len), true);
    }
}

/// # Safety
/// It must be as `sendmsg` takes it.
unsafe fn message(header: &libc::msghdr, visit: Visit) {
    visit(span(header.msg_name as usize, header.msg_namelen as usize), false);
    visit(span(header.msg_control as usize, header.msg_controllen), false);
    // SAFETY: the caller's promise.
    unsafe { vector(header.msg_iov as usize, header.msg_iovlen, visit) }
}

impl Buffer {
    /// # Safety
    /// The arguments must be those of a call that has this buffer. It follows only the pointers that the call will.
    pub unsafe fn each(self, given: &Arguments, visit: Visit) {
        let int = |at: usize| given[at] as u32 as usize;
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Small(at) => visit(span(given[at], PAGE), true),
                Self::Fixed(at, bytes) => visit(span(given[at], bytes), true),
                Self::Bytes(at, length) => visit(span(given[at], given[length]), true),
                Self::Array(at, count, size) => {
                    visit(span(given[at], int(count) * size), true)
                }
                Self::Items(at, size, count) => visit(
                    span(given[at], given[size].saturating_mul(given[count])),
                    true,
                ),
                Self::Vector(at, count) => vector(given[at], int(count), visit),
                Self::Message(at) => array(given[at], 1, 1, visit)
                    .iter()
                    .for_each(|one| message(one, visit)),
                Self::Messages(at, count) => {
                    let all = array::<libc::mmsghdr>(
                        given[at],
                        int(count).min(MOST_BUFFERS),
                        MOST_BUFFERS,
                        visit,
                    );
                    all.iter().for_each(|one| message(&one.msg_hdr, visit))
                }
                Self::Text(at) => {
                    visit(span(given[at], os::bytes(given[at] as *const _).len()), true)
                }
                Self::Request(_) | Self::Requests(..) => {
                    for (request, data) in self.requests(given) {
                        visit(
                            span(&raw const *request as usize, size_of_val(request)),
                            false,
                        );
                        visit(data, true);
                    }
                }
            }
        }
    }

    /// Each `aiocb`, with its data.
    ///
    /// # Safety
    /// As for `each`.
    pub unsafe fn requests(
        self,
        given: &Arguments,
    ) -> impl Iterator<Item = (&libc::aiocb, Range<usize>)> {
        // SAFETY: the caller's promise.
        let all: &[usize] = unsafe {
            match self {
                Self::Request(at) => &given[at..=at],
                Self::Requests(at, count) => array(
                    given[at],
                    given[count] as u32 as usize,
                    i32::MAX as usize,
                    &mut |_, _| {},
                ),
                _ => &[],
            }
        };
        // SAFETY: as above. Each is null or a request.
        let all = all
            .iter()
            .filter_map(|&one| unsafe { (one as *const libc::aiocb).as_ref() });
        all.map(|one| (one, span(one.aio_buf as usize, one.aio_nbytes)))
    }

    /// The bytes of its data that a call has moved, given its `result`.
    ///
    /// # Safety
    /// As for `each`.
    pub unsafe fn moved(self, given: &Arguments, result: isize) -> Vec<Range<usize>> {
        let (mut all, count) = (Vec::new(), usize::try_from(result).unwrap_or(0));
        let mut take = |mut left: usize, each: &dyn Fn(Visit)| {
            each(&mut |bytes, is_data| {
                let length = if is_data { bytes.len().min(left) } else { 0 };
                left -= length;
                all.extend((length > 0).then(|| span(bytes.start, length)));
            })
        };
        // SAFETY: the caller's promise. A call that has moved messages has given each its length.
        unsafe {
            match self {
                Self::Messages(at, _) => {
                    for one in array::<libc::mmsghdr>(
                        given[at],
                        (result as i32).max(0) as usize,
                        MOST_BUFFERS,
                        &mut |_, _| {},
                    ) {
                        take(one.msg_len as usize, &|visit| {
                            message(&one.msg_hdr, visit)
                        });
                    }
                }
                Self::Items(_, size, _) => {
                    take(count.saturating_mul(given[size]), &|visit| {
                        self.each(given, visit)
                    })
                }
                _ => take(count, &|visit| self.each(given, visit)),
            }
        }
        all
    }
}
