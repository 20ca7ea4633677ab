//! CUPTI's records of kernels and copies. Each is taken to run just after its call, for a microsecond.
#![allow(non_snake_case)]

use crate::habits::setting;
use crate::machine::Status;
use std::ffi::c_char;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

const NO_MORE: Status = 12;

type Record = [u64; 14];
type Request = extern "C" fn(&mut *mut Record, &mut usize, &mut usize);
type Complete = extern "C" fn(usize, u32, *mut Record, usize, usize);

static CALLBACKS: Mutex<Option<(Request, Complete)>> = Mutex::new(None);
static RECORDS: Mutex<Vec<Record>> = Mutex::new(Vec::new());
static IS_ON: AtomicBool = AtomicBool::new(false);
static HAS_TOLD_OF_DROPS: AtomicBool = AtomicBool::new(false);

pub enum Work {
    Kernel(*const c_char),
    Copy { is_upload: bool, is_pinned: bool, bytes: usize },
}

fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64
}

pub fn add(correlation: u32, work: impl FnOnce() -> Option<Work>) {
    let Some(work) = IS_ON.load(SeqCst).then(work).flatten() else { return };
    let (mut record, start, correlation) =
        (Record::default(), now(), u64::from(correlation) << 32);
    [record[2], record[3]] = [start, start + 1000];
    match work {
        Work::Kernel(name) => {
            [record[0], record[11], record[13]] = [10, correlation, name as u64]
        }
        Work::Copy { is_upload, is_pinned, bytes } => {
            let host = 1 + u8::from(is_pinned);
            let kinds = if is_upload {
                [1, 0, 0, 0, 1, host, 3, 0]
            } else {
                [1, 0, 0, 0, 2, 3, host, 0]
            };
            [record[0], record[1], record[5]] =
                [u64::from_le_bytes(kinds), bytes as u64, correlation];
        }
    }
    RECORDS.lock().unwrap().push(record);
}

#[unsafe(no_mangle)]
extern "C" fn cuptiActivityRegisterCallbacks(
    request: Request,
    complete: Complete,
) -> Status {
    *CALLBACKS.lock().unwrap() = Some((request, complete));
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuptiActivityEnable(_kind: u32) -> Status {
    IS_ON.store(true, SeqCst);
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuptiActivityDisable(_kind: u32) -> Status {
    IS_ON.store(false, SeqCst);
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuptiGetTimestamp(time: &mut u64) -> Status {
    *time = now();
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuptiActivityFlushAll(_flags: u32) -> Status {
    let Some((request, complete)) = *CALLBACKS.lock().unwrap() else { return 0 };
    let records = std::mem::take(&mut *RECORDS.lock().unwrap());
    let mut rest = &records[..];
    while !rest.is_empty() {
        let (mut buffer, mut room) = (std::ptr::null_mut(), 0);
        request(&mut buffer, &mut room, &mut 0);
        let given =
            rest.split_off(..rest.len().min(room / size_of::<Record>())).unwrap();
        // SAFETY: the buffer has that much room.
        unsafe { buffer.copy_from(given.as_ptr(), given.len()) };
        complete(0, 0, buffer, room, size_of_val(given));
    }
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuptiActivityGetNextRecord(
    buffer: usize,
    bytes: usize,
    record: &mut usize,
) -> Status {
    *record = if *record == 0 { buffer } else { *record + size_of::<Record>() };
    if *record < buffer + bytes { 0 } else { NO_MORE }
}

#[unsafe(no_mangle)]
extern "C" fn cuptiActivityGetNumDroppedRecords(
    _context: usize,
    _stream: u32,
    dropped: &mut usize,
) -> Status {
    *dropped = setting("dropped")
        .filter(|_| !HAS_TOLD_OF_DROPS.swap(true, SeqCst))
        .unwrap_or(0);
    0
}
