//! Measuring as on a machine with fewer cores.

/// Gives this thread its cores back when dropped.
pub struct Limit(#[cfg(target_os = "linux")] libc::cpu_set_t);

/// Keeps this thread, and those it starts, to so many cores, if it has that many.
#[cfg(target_os = "linux")]
pub fn limit(cores: Option<usize>) -> Option<Limit> {
    let size = size_of::<libc::cpu_set_t>();
    // SAFETY: a zeroed set is valid, `size` is its size, and the indices are within it.
    unsafe {
        let [mut all, mut some]: [libc::cpu_set_t; 2] = std::mem::zeroed();
        let known = libc::sched_getaffinity(0, size, &mut all) == 0;
        let allowed = (0..size * 8).filter(|&core| libc::CPU_ISSET(core, &all));
        allowed
            .take(cores.unwrap_or(usize::MAX))
            .for_each(|core| libc::CPU_SET(core, &mut some));
        let enough = cores.is_none_or(|cores| libc::CPU_COUNT(&some) as usize == cores);
        (known && enough && libc::sched_setaffinity(0, size, &some) == 0)
            .then(|| Limit(all))
    }
}

#[cfg(not(target_os = "linux"))]
pub fn limit(cores: Option<usize>) -> Option<Limit> {
    cores.is_none().then_some(Limit())
}

#[cfg(target_os = "linux")]
impl Drop for Limit {
    fn drop(&mut self) {
        // SAFETY: the set is the one that this thread had, and that is its size.
        unsafe { libc::sched_setaffinity(0, size_of_val(&self.0), &self.0) };
    }
}
