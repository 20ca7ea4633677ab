//! CUPTI's records of kernels and copies. Newer records only add to older ones, so the first
//! that CUDA 12 had serve for 13 too.

use super::queue::{CLOCK, IS_ACTIVE, queue};
use crate::shared::loader::Library;
use crate::shared::os;
use crate::sys::cuda;
use inflight_wire::events::{Event, Work, WorkKind};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

const KINDS: [u32; 4] = [
    cuda::CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
    cuda::CUPTI_ACTIVITY_KIND_MEMCPY,
    cuda::CUPTI_ACTIVITY_KIND_MEMSET,
    cuda::CUPTI_ACTIVITY_KIND_MEMCPY2,
];

pub static ACTIVITY: OnceLock<Activity> = OnceLock::new();

/// CUPTI holds one back until all its work has ended, so a kill loses less of a small one.
type Buffer = [u64; 8192];
type Request = extern "C" fn(&mut *mut Buffer, &mut usize, &mut usize);
type Complete = unsafe extern "C" fn(usize, u32, *mut Buffer, usize, usize);

pub struct Activity {
    register: extern "C" fn(Request, Complete) -> u32,
    enable: extern "C" fn(u32) -> u32,
    disable: extern "C" fn(u32) -> u32,
    flush: extern "C" fn(u32) -> u32,
    next: unsafe extern "C" fn(
        *mut Buffer,
        usize,
        &mut *const cuda::CUpti_Activity,
    ) -> u32,
    dropped: unsafe extern "C" fn(usize, u32, &mut usize) -> u32,
}

impl Activity {
    pub fn new(cupti: Library) -> Result<Self, String> {
        // SAFETY: the types are those of cupti_activity.h.
        let find = || unsafe {
            let _ = CLOCK.set(cupti.function(c"cuptiGetTimestamp")?);
            Some(Self {
                register: cupti.function(c"cuptiActivityRegisterCallbacks")?,
                enable: cupti.function(c"cuptiActivityEnable")?,
                disable: cupti.function(c"cuptiActivityDisable")?,
                flush: cupti.function(c"cuptiActivityFlushAll")?,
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

    pub fn flush(&self) {
        (self.flush)(0);
    }

    pub fn finish(&self) {
        (self.flush)(cuda::CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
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
    let Some(activity) = ACTIVITY.get().filter(|_| !buffer.is_null()) else {
        return;
    };
    let (mut record, mut dropped) = (std::ptr::null(), 0);
    // SAFETY: the caller's promise. Each record is in the buffer, and of the kind that it says.
    unsafe {
        while IS_ACTIVE.load(Relaxed)
            && (activity.next)(buffer, bytes, &mut record) == 0
        {
            keep(record);
        }
        (activity.dropped)(context, stream, &mut dropped);
        drop(Box::from_raw(buffer));
    }
    if dropped > 0 {
        queue().push(Event::Dropped(dropped as u64));
    }
}

fn copy_kind([direction, source, target]: [u8; 3]) -> WorkKind {
    let is_pageable =
        |memory: u8| u32::from(memory) == cuda::CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
    match direction.into() {
        cuda::CUPTI_ACTIVITY_MEMCPY_KIND_HTOD
        | cuda::CUPTI_ACTIVITY_MEMCPY_KIND_HTOA => {
            if is_pageable(source) {
                WorkKind::PageableUpload
            } else {
                WorkKind::PinnedUpload
            }
        }
        cuda::CUPTI_ACTIVITY_MEMCPY_KIND_DTOH
        | cuda::CUPTI_ACTIVITY_MEMCPY_KIND_ATOH => {
            if is_pageable(target) {
                WorkKind::PageableDownload
            } else {
                WorkKind::PinnedDownload
            }
        }
        _ => WorkKind::OtherCopy,
    }
}

/// # Safety
/// It must be a record of the kind that it says.
unsafe fn keep(record: *const cuda::CUpti_Activity) {
    macro_rules! work {
        ($own:ident: $type:ty, $kind:expr, $name:expr, $bytes:expr) => {{
            let $own = record.cast::<$type>();
            let (start, end, device, stream) =
                ((*$own).start, (*$own).end, (*$own).deviceId, (*$own).streamId);
            (
                Work {
                    kind: $kind,
                    name: 0,
                    start,
                    end,
                    device,
                    stream,
                    correlation: (*$own).correlationId,
                    bytes: $bytes,
                },
                $name,
            )
        }};
    }
    // SAFETY: the caller's promise. A kernel's record has its name, or null.
    let (work, name): (_, &[u8]) = unsafe {
        match (*record).kind {
            cuda::CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL => {
                work!(own: cuda::CUpti_ActivityKernel9, WorkKind::Kernel, os::bytes((*own).name), 0)
            }
            cuda::CUPTI_ACTIVITY_KIND_MEMCPY => {
                work!(own: cuda::CUpti_ActivityMemcpy5, copy_kind([(*own).copyKind, (*own).srcKind, (*own).dstKind]), &[], (*own).bytes)
            }
            cuda::CUPTI_ACTIVITY_KIND_MEMSET => {
                work!(own: cuda::CUpti_ActivityMemset4, WorkKind::Memset, &[], (*own).bytes)
            }
            cuda::CUPTI_ACTIVITY_KIND_MEMCPY2 => {
                work!(own: cuda::CUpti_ActivityMemcpyPtoP4, WorkKind::OtherCopy, &[], (*own).bytes)
            }
            _ => return,
        }
    };
    // Work that had not ended has no times.
    if work.start != 0 && work.end >= work.start {
        let mut queue = queue();
        let name = queue.name(name);
        queue.push(Event::Work(Work { name, ..work }));
    }
}
