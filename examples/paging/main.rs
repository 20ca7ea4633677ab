//! When does allocated memory become real, and what does locking it change?

#[allow(dead_code)]
#[path = "lesson.rs"]
mod lesson;

use inflight_harness::measure::prelude::*;
use memmap2::MmapMut;

inflight_harness::experiment!(paging, OnHost(measure));

fn measure(run: &mut Run) -> Result {
    let bytes = run.fit("bytes", 64 * MIB, Need::each(1).pageable(2))?;
    let page = os::page_size();
    run.workload(format!(
        "{} MiB in {} pages of {page} bytes",
        bytes / MIB,
        bytes / page
    ));
    run.value("page_size", "Page size", Host, page as f64, Unit::Bytes);
    run.value("pages", "Pages", Host, (bytes / page) as f64, Unit::Count);

    let [lazy, faults, locked] = os::count_pages(run, bytes, page)?;
    run.observed("allocation_is_lazy", lazy);
    run.observed("one_fault_a_page", faults);
    run.observed("locked_pages_stay", locked);

    let mut touches = Comparison::new("touch", "Time to write one byte to every page");
    touches.rounds(31, Duration::from_secs(1));
    let write = |memory: &mut MmapMut| {
        lesson::touch(memory, page);
        Ok(())
    };
    touches.arm("first", "First touch", Pageable, write).prepare(|memory| {
        *memory = lesson::allocate(bytes)?;
        Ok(())
    });
    touches.arm("again", "Touching them again", Pageable, write).prepare(write);
    let times = run.time(touches, &mut lesson::allocate(bytes)?)?;
    run.observed("first_touch_is_slow", times.ratio("first", "again").above(5.0));
    Ok(())
}

#[cfg(target_os = "linux")]
mod os {
    use super::*;
    pub use lesson::linux::page_size;

    pub fn count_pages(
        run: &mut Run,
        bytes: usize,
        page: usize,
    ) -> Result<[Finding; 3]> {
        let (resident, [first_faults, later_faults]) = lesson::linux::watch(bytes)?;
        run.figure("resident", "RAM behind the allocation", FigureKind::Values);
        let moments = [
            ("resident/allocated", "Just allocated"),
            ("resident/half_touched", "Half of it touched"),
            ("resident/touched", "All of it touched"),
            ("resident/given_up", "Given back to the system"),
        ];
        for ((name, label), size) in moments.into_iter().zip(resident) {
            run.value(name, label, Pageable, size as f64, Unit::Bytes);
        }
        for (name, label, faults) in [
            ("first_faults", "Faults, first pass", first_faults),
            ("later_faults", "Faults, second pass", later_faults),
        ] {
            run.value(name, label, Host, faults as f64, Unit::Count);
        }

        let ([allocated, _, touched, _], pages) = (resident, bytes / page);
        let lazy = allocated == 0 && touched == bytes;
        let once = first_faults.abs_diff(pages) + later_faults <= pages / 50;
        Ok([
            Finding::exact(lazy, format!("{allocated} bytes resident, then {touched}")),
            Finding::exact(
                once,
                format!("{pages} pages, {first_faults} faults, then {later_faults}"),
            ),
            lock(run, bytes)?,
        ])
    }

    fn lock(run: &mut Run, most: usize) -> Result<Finding> {
        // 64 KiB is the smallest limit on locked memory that Linux systems come with.
        let bytes =
            run.fit("locked_bytes", most.min(64 * KIB), Need::each(1).pinned(1))?;
        let [locked, afterwards] = match lesson::linux::lock(bytes) {
            Ok(resident) => resident,
            Err(refusal) => {
                return Ok(Finding::skipped(format!(
                    "mlock: {refusal}; see `ulimit -l`"
                )));
            }
        };
        run.value("locked", "Resident once locked", Pinned, locked as f64, Unit::Bytes);
        let evidence = format!("{locked} bytes resident, then {afterwards}");
        Ok(Finding::exact(locked >= bytes && afterwards == locked, evidence))
    }
}

#[cfg(not(target_os = "linux"))]
mod os {
    use super::*;

    pub fn count_pages(_: &mut Run, _: usize, _: usize) -> Result<[Finding; 3]> {
        Ok([(); 3].map(|()| Finding::skipped("counting pages needs Linux")))
    }

    pub fn page_size() -> usize {
        if cfg!(all(target_os = "macos", target_arch = "aarch64")) {
            16 * KIB
        } else {
            4 * KIB
        }
    }
}
