//! Facts about the CPU's side: memory, limits and topology.

use std::fs;
use std::path::Path;
use std::time::Duration;
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

/// Memory in bytes, with any container limit applied.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Memory {
    pub total: u64,
    pub available: u64,
}

pub fn memory() -> Memory {
    let ram = MemoryRefreshKind::nothing().with_ram();
    let system = System::new_with_specifics(RefreshKind::nothing().with_memory(ram));
    let available =
        system.available_memory().min(address_space_left().unwrap_or(u64::MAX));
    let machine = Memory { total: system.total_memory(), available };
    let membership = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    within_cgroups(machine, Path::new("/sys/fs/cgroup"), &membership)
}

/// What `ulimit -v` and `ulimit -d` leave, if either is set.
pub(crate) fn address_space_left() -> Option<u64> {
    let number = |file: &str, prefix: &str| -> Option<u64> {
        let text = fs::read_to_string(file).ok()?;
        let rest = text.lines().find_map(|line| line.strip_prefix(prefix))?;
        rest.split_whitespace().next()?.parse().ok()
    };
    let left = |(limit, used)| {
        let used = number("/proc/self/status", used)? << 10;
        // Halved, because each thread that allocates reserves far more than it uses.
        Some(number("/proc/self/limits", limit)?.saturating_sub(used) / 2)
    };
    [("Max address space", "VmSize:"), ("Max data size", "VmData:")]
        .into_iter()
        .filter_map(left)
        .min()
}

/// Applies the limit of the process's control group and of every group above it.
fn within_cgroups(mut memory: Memory, mount: &Path, membership: &str) -> Memory {
    for line in membership.lines() {
        let (root, group, [limit, usage, reclaimable]) =
            match line.splitn(3, ':').collect::<Vec<_>>()[..] {
                [_, "", group] => {
                    (mount.to_owned(), group, ["max", "current", "inactive_file "])
                }
                [_, kinds, group] if kinds.split(',').any(|kind| kind == "memory") => (
                    mount.join("memory"),
                    group,
                    ["limit_in_bytes", "usage_in_bytes", "total_inactive_file "],
                ),
                _ => continue,
            };
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            let number = |file: &str, prefix: &str| -> Option<u64> {
                let path = root.join(group).join(format!("memory.{file}"));
                let text = fs::read_to_string(path).ok()?;
                text.lines()
                    .find_map(|line| line.strip_prefix(prefix))?
                    .trim()
                    .parse()
                    .ok()
            };
            let Some(limit) = number(limit, "") else { continue };
            let cache = number("stat", reclaimable).unwrap_or(0);
            let used = number(usage, "").unwrap_or(0).saturating_sub(cache);
            memory.total = memory.total.min(limit);
            memory.available = memory.available.min(limit.saturating_sub(used));
        }
    }
    memory
}

/// The cores this process may use, after affinity masks and container quotas.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The CPU time that all of this process's threads have used, where the system says.
pub fn cpu_time() -> Option<Duration> {
    #[cfg(unix)]
    {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `time` is a valid place for the result.
        if unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) }
            == 0
        {
            return Some(Duration::new(time.tv_sec as u64, time.tv_nsec as u32));
        }
    }
    None
}

pub fn cpu_name() -> Option<String> {
    let names = RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing());
    let name =
        System::new_with_specifics(names).cpus().first()?.brand().trim().to_owned();
    (!name.is_empty()).then_some(name)
}

pub(crate) fn is_wsl() -> bool {
    fs::read_to_string("/proc/sys/kernel/osrelease")
        .is_ok_and(|release| release.to_lowercase().contains("microsoft"))
}

/// x86 processors have a flag for it.
pub(crate) fn is_virtual() -> Option<bool> {
    cfg_select! {
        target_arch = "x86_64" => { Some(std::arch::x86_64::__cpuid(1).ecx >> 31 == 1) }
        _ => { None }
    }
}

pub fn numa_nodes() -> Option<u32> {
    let entries = fs::read_dir("/sys/devices/system/node").ok()?.flatten();
    let nodes =
        entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("node"));
    Some(nodes.count() as u32)
}

/// Linux writes -1 where it does not know.
pub(crate) fn numa_node_of(pci_address: &str) -> Option<u32> {
    let path = format!("/sys/bus/pci/devices/{pci_address}/numa_node");
    fs::read_to_string(path).ok()?.trim().parse().ok()
}

/// The node on which this thread's next pages will lie, as things stand.
pub(crate) fn numa_node_of_new_memory() -> Option<u32> {
    #[cfg(target_os = "linux")]
    {
        const NODE_OF_ADDRESS: libc::c_ulong = 1 | 2; // MPOL_F_NODE | MPOL_F_ADDR
        let mut page = memmap2::MmapMut::map_anon(1).ok()?;
        page[0] = 1;
        let (mut node, no_mask) = (-1 as libc::c_int, std::ptr::null_mut::<u64>());
        // SAFETY: it writes one int to `node`, and only looks up the page's address.
        let status = unsafe {
            let (call, start) = (libc::SYS_get_mempolicy, page.as_ptr());
            libc::syscall(call, &raw mut node, no_mask, 0usize, start, NODE_OF_ADDRESS)
        };
        if status == 0 {
            return node.try_into().ok();
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limited_by(files: &[(&str, &str)], membership: &str) -> Memory {
        let mount = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = mount.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        within_cgroups(
            Memory { total: 9000, available: 8000 },
            mount.path(),
            membership,
        )
    }

    #[test]
    fn a_parent_groups_limit_applies_and_cache_is_not_use() {
        let files = [
            ("pod/job/memory.max", "max\n"),
            ("pod/memory.max", "1000\n"),
            ("pod/memory.current", "700\n"),
            ("pod/memory.stat", "anon 400\ninactive_file 300\n"),
        ];
        assert_eq!(
            limited_by(&files, "0::/pod/job\n"),
            Memory { total: 1000, available: 600 }
        );
    }

    #[test]
    fn a_version_one_container_sees_its_limit_at_the_root() {
        let files = [
            ("memory/memory.limit_in_bytes", "2000\n"),
            ("memory/memory.usage_in_bytes", "500\n"),
        ];
        let memory = limited_by(&files, "3:cpu:/\n4:memory:/docker/abc\n");
        assert_eq!(memory, Memory { total: 2000, available: 1500 });
    }

    #[test]
    fn no_limit_changes_nothing() {
        assert_eq!(limited_by(&[], "0::/\n"), Memory { total: 9000, available: 8000 });
    }
}
