//! CUPTI's records of kernels and copies. Newer records only add to older ones, so these offsets
//! hold for CUDA 12 and 13.

use super::{IS_ACTIVE, queue};
use crate::fields::Fields;
use crate::libc::{self, Library};
use inflight_races::log::trace::{Event, Work, WorkKind};
use std::sync::atomic::Ordering::Relaxed;

const COPY: u32 = 1;
const MEMSET: u32 = 2;
const KERNEL: u32 = 10;
const PEER_COPY: u32 = 22;
const KINDS: [u32; 4] = [KERNEL, COPY, MEMSET, PEER_COPY];
const FORCED: u32 = 1;

/// CUPTI holds one back until all its work has ended, so a kill loses less of a small one.
type Buffer = [u64; 8192];
type Request = extern "C" fn(&mut *mut Buffer, &mut usize, &mut usize);
type Complete = unsafe extern "C" fn(usize, u32, *mut Buffer, usize, usize);

pub struct Activity {
    register: extern "C" fn(Request, Complete) -> u32,
    enable: extern "C" fn(u32) -> u32,
    disable: extern "C" fn(u32) -> u32,
    flush: extern "C" fn(u32) -> u32,
    now: extern "C" fn(&mut u64) -> u32,
    next: unsafe extern "C" fn(*mut Buffer, usize, &mut usize) -> u32,
    dropped: unsafe extern "C" fn(usize, u32, &mut usize) -> u32,
}

impl Activity {
    pub fn new(cupti: Library) -> Result<Self, String> {
        // SAFETY: the types are those of cupti_activity.h.
        let find = || unsafe {
            Some(Self {
                register: cupti.function(c"cuptiActivityRegisterCallbacks")?,
                enable: cupti.function(c"cuptiActivityEnable")?,
                disable: cupti.function(c"cuptiActivityDisable")?,
                flush: cupti.function(c"cuptiActivityFlushAll")?,
                now: cupti.function(c"cuptiGetTimestamp")?,
                next: cupti.function(c"cuptiActivityGetNextRecord")?,
                dropped: cupti.function(c"cuptiActivityGetNumDroppedRecords")?,
            })
        };
        find().ok_or("its CUPTI cannot record kernels".into())
    }

    pub fn enable(&self) -> Result<(), String> {
        let registered = (self.register)(request, complete);
        let mut statuses =
            KINDS.into_iter().map(|kind| (self.enable)(kind)).chain([registered]);
        statuses.find(|&status| status != 0).map_or(Ok(()), |status| {
            Err(format!("CUPTI would not record its kernels, with error {status}"))
        })
    }

    pub fn now(&self) -> u64 {
        let mut time = 0;
        (self.now)(&mut time);
        time
    }

    pub fn flush(&self) {
        (self.flush)(0);
    }

    pub fn finish(&self) {
        (self.flush)(FORCED);
        KINDS.into_iter().for_each(|kind| _ = (self.disable)(kind));
    }
}

extern "C" fn request(
    buffer: &mut *mut Buffer,
    bytes: &mut usize,
    most_records: &mut usize,
) {
    (*buffer, *bytes, *most_records) =
        (Box::into_raw(Box::<Buffer>::new_zeroed()).cast(), size_of::<Buffer>(), 0);
}

/// # Safety
/// CUPTI calls it, to give back a buffer from `request` with so many bytes of records.
unsafe extern "C" fn complete(
    context: usize,
    stream: u32,
    buffer: *mut Buffer,
    _: usize,
    bytes: usize,
) {
    let Some(activity) = super::ACTIVITY.get().filter(|_| !buffer.is_null()) else {
        return;
    };
    let (mut record, mut dropped) = (0, 0);
    // SAFETY: the caller's promise. Each record is in the buffer, and of the kind that it says.
    unsafe {
        while IS_ACTIVE.load(Relaxed)
            && (activity.next)(buffer, bytes, &mut record) == 0
        {
            keep(Fields::at(record));
        }
        (activity.dropped)(context, stream, &mut dropped);
        drop(Box::from_raw(buffer));
    }
    if dropped > 0 {
        queue().push(Event::Dropped(dropped as u64));
    }
}

fn copy_kind([direction, source, target, _]: [u8; 4]) -> WorkKind {
    const PAGEABLE: u8 = 1;
    // From the host to memory or to an array, and back from either.
    match direction {
        1 | 3 if source == PAGEABLE => WorkKind::PageableUpload,
        1 | 3 => WorkKind::PinnedUpload,
        2 | 4 if target == PAGEABLE => WorkKind::PageableDownload,
        2 | 4 => WorkKind::PinnedDownload,
        _ => WorkKind::OtherCopy,
    }
}

fn keep(record: Fields) {
    // Which `int`s hold the device and the correlation.
    let (kind, device, correlation) = match record.int(0) {
        KERNEL => (WorkKind::Kernel, 10, 23),
        COPY => (copy_kind(record.int(1).to_le_bytes()), 8, 11),
        MEMSET => (WorkKind::Memset, 8, 11),
        PEER_COPY => (WorkKind::OtherCopy, 8, 15),
        _ => return,
    };
    let (name, bytes) = match kind {
        // SAFETY: a kernel's record has its name, or null.
        WorkKind::Kernel => (unsafe { libc::bytes(record.word(13) as *const _) }, 0),
        _ => (&[][..], record.word(1) as u64),
    };
    let [start, end] = [2, 3].map(|index| record.word(index) as u64);
    // Work that had not ended has no times.
    if start != 0 && end >= start {
        let mut queue = queue();
        let name = queue.name(name);
        let [device, stream, correlation] =
            [device, device + 2, correlation].map(|index| record.int(index));
        queue.push(Event::Work(Work {
            kind,
            name,
            start,
            end,
            device,
            stream,
            correlation,
            bytes,
        }));
    }
}
