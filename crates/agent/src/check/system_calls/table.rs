//! glibc's functions that give the kernel a pointer of their caller's. Those that start a program are
//! in `environment`, and those for signal handlers and masks in `signals`.

use super::buffers::Buffer::*;
use super::buffers::Use::{self, *};
use super::hold;
use crate::shared::loader::Next;
use crate::sys::libc;
use inflight_races::Mode::{Read, Write};

/// The argument at this place is a path or a struct that is read, is written, or may be either.
const fn reads(at: usize) -> Use {
    Touches(Read, Small(at))
}

const fn writes(at: usize) -> Use {
    Touches(Write, Small(at))
}

const fn may(at: usize) -> Use {
    May(Small(at))
}

/// A mutex, semaphore or condition variable.
const fn lock(at: usize) -> Use {
    Keeps(Fixed(at, 32))
}

/// Rows of `[USES] NAMES = NUMBERS;`. The numbers are those of system calls that take the same arguments.
macro_rules! interpose {
    ($($uses:tt $($name:ident)* $(= $(libc::$number:ident)*)?;)*) => {
        $($(mod $name {
            use super::*;

            pub static NEXT: Next = Next::new(concat!(stringify!($name), "\0"));

            #[cfg_attr(not(test), unsafe(no_mangle))]
            unsafe extern "C" fn $name(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, g: usize) -> isize {
                let given = &[a, b, c, d, e, f, g];
                // SAFETY: they are the program's own arguments.
                unsafe { hold::call(&NEXT, given, const { &$uses }, given) }
            }
        })*)*

        static ALL: &[&Next] = &[&SYSCALL, $($(&$name::NEXT,)*)*];

        fn uses_of(number: u32) -> &'static [Use] {
            match number {
                $($($(libc::$number)|* => const { &$uses },)?)*
                _ => const { &[may(0), may(1), may(2), may(3), may(4), may(5)] },
            }
        }
    };
}

pub fn resolve() {
    ALL.iter().for_each(|next| _ = next.resolve());
}

static SYSCALL: Next = Next::new("syscall\0");

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn syscall(
    number: usize,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> isize {
    // SAFETY: they are the program's own arguments.
    unsafe {
        hold::call(
            &SYSCALL,
            &[number, a, b, c, d, e, f],
            uses_of(number as u32),
            &[a, b, c, d, e, f, 0],
        )
    }
}

interpose! {
    // Reading and writing
    [Moves(Read, Bytes(1, 2))] write __write pwrite pwrite64 __pwrite64 send __send = libc::SYS_write
        libc::SYS_pwrite64;
    [Moves(Write, Bytes(1, 2))] read __read __read_chk pread pread64 __pread64 __pread_chk __pread64_chk recv
        __recv_chk getdents64 getdirentries getdirentries64 flistxattr = libc::SYS_read libc::SYS_pread64
        libc::SYS_getdents64;
    [Moves(Read, Vector(1, 2))] writev pwritev pwritev64 pwritev2 pwritev64v2 = libc::SYS_writev
        libc::SYS_pwritev libc::SYS_pwritev2;
    [Moves(Write, Vector(1, 2))] readv preadv preadv64 preadv2 preadv64v2 = libc::SYS_readv libc::SYS_preadv
        libc::SYS_preadv2;
    [May(Vector(1, 2))] vmsplice process_madvise = libc::SYS_vmsplice;
    [Moves(Write, Vector(1, 2)), May(Vector(3, 4))] process_vm_readv = libc::SYS_process_vm_readv;
    [Moves(Read, Vector(1, 2)), May(Vector(3, 4))] process_vm_writev = libc::SYS_process_vm_writev;
    [Moves(Write, Bytes(0, 1))] getrandom = libc::SYS_getrandom;
    [Touches(Write, Bytes(0, 1))] getentropy;
    [May(Bytes(0, 1))] getcwd __getcwd_chk gethostname sethostname getdomainname setdomainname mlock mlock2
        msync;
    [May(Bytes(0, 1)), May(Bytes(2, 1))] mincore;
    [may(2)] sendfile sendfile64 ioctl fcntl fcntl64 __fcntl shmctl msgctl;
    [may(1), may(3)] splice copy_file_range;
    [writes(1)] eventfd_read;

    // Streams, which pass a large buffer straight on
    [Moves(Read, Items(0, 1, 2))] fwrite fwrite_unlocked;
    [Moves(Write, Items(0, 1, 2))] fread fread_unlocked;
    [Moves(Write, Items(0, 2, 3))] __fread_chk __fread_unlocked_chk;
    [May(Text(0))] fputs fputs_unlocked puts;
    [Keeps(Bytes(1, 3))] setvbuf;
    [Keeps(Bytes(1, 2))] setbuffer;
    [Keeps(Fixed(1, 8192))] setbuf;

    // Asynchronous I/O
    [Queues(Request(0))] aio_read aio_read64 aio_write aio_write64;
    [Queues(Request(1))] aio_fsync aio_fsync64;
    [Queues(Requests(1, 2))] lio_listio lio_listio64;
    [Collects(0)] aio_return aio_return64;
    [HidesIo] = libc::SYS_io_setup libc::SYS_io_uring_setup;

    // Sockets and queues
    [Moves(Read, Bytes(1, 2)), may(4)] sendto = libc::SYS_sendto;
    [Moves(Write, Bytes(1, 2)), may(4), may(5)] recvfrom = libc::SYS_recvfrom;
    [Moves(Write, Bytes(1, 2)), may(5), may(6)] __recvfrom_chk;
    [Moves(Read, Message(1))] sendmsg = libc::SYS_sendmsg;
    [Moves(Write, Message(1))] recvmsg = libc::SYS_recvmsg;
    [Moves(Read, Messages(1, 2))] sendmmsg = libc::SYS_sendmmsg;
    [Moves(Write, Messages(1, 2)), may(4)] recvmmsg = libc::SYS_recvmmsg;
    [may(3), may(4)] getsockopt setsockopt;
    [writes(3)] socketpair;
    [Touches(Read, Bytes(1, 2)), may(4)] mq_send mq_timedsend;
    [Moves(Write, Bytes(1, 2)), may(3), may(4)] mq_receive mq_timedreceive;
    [may(1), May(Bytes(1, 2))] msgsnd msgrcv;
    [May(Array(1, 2, 6)), may(3)] semop semtimedop;

    // Waiting
    [May(Array(0, 1, 8))] poll __poll __poll_chk = libc::SYS_poll;
    [May(Array(0, 1, 8)), may(2), may(3)] ppoll __ppoll_chk;
    [May(Array(1, 2, 12))] epoll_wait = libc::SYS_epoll_wait;
    [May(Array(1, 2, 12)), may(3), may(4)] epoll_pwait epoll_pwait2;
    [may(1), may(2), may(3), may(4), may(5)] select __select pselect prctl;
    [may(1)] waitpid __waitpid;
    [may(1), may(3)] wait4;
    [may(0), may(2)] wait3;
    [lock(0)] sem_wait sem_trywait sem_post pthread_mutex_lock pthread_cond_signal pthread_cond_broadcast
        pthread_barrier_wait pthread_rwlock_rdlock pthread_rwlock_wrlock mtx_lock cnd_signal cnd_broadcast;
    [lock(0), may(1)] sem_timedwait pthread_mutex_timedlock pthread_rwlock_timedrdlock
        pthread_rwlock_timedwrlock mtx_timedlock;
    [lock(0), may(2)] sem_clockwait pthread_mutex_clocklock pthread_rwlock_clockrdlock
        pthread_rwlock_clockwrlock;
    [lock(0), lock(1)] pthread_cond_wait cnd_wait;
    [lock(0), lock(1), may(2)] pthread_cond_timedwait cnd_timedwait;
    [lock(0), lock(1), may(3)] pthread_cond_clockwait;
    [Keeps(Fixed(0, 4)), may(3)] = libc::SYS_futex;

    // Files
    [reads(0)] open open64 __open __open64 __open_2 __open64_2 creat creat64 fopen fopen64 freopen freopen64
        opendir access eaccess euidaccess chdir chroot chmod lchmod chown lchown mkdir mkfifo mknod rmdir
        unlink remove truncate truncate64 pathconf memfd_create mq_unlink acct swapon swapoff umount umount2;
    [reads(1)] openat openat64 __openat_2 __openat64_2 faccessat fchmodat fchownat mkdirat mkfifoat mknodat
        unlinkat inotify_add_watch open_by_handle_at fremovexattr bind connect __connect;
    [reads(0), reads(1)] rename link symlink removexattr lremovexattr pivot_root;
    [reads(1), reads(3)] renameat renameat2 linkat;
    [reads(0), reads(2)] symlinkat;
    [reads(0), writes(1)] stat stat64 lstat lstat64 statfs statfs64 statvfs statvfs64;
    [writes(1)] fstat fstat64 fstatfs fstatfs64;
    [reads(1), writes(2)] fstatat fstatat64 __xstat __xstat64 __lxstat __lxstat64;
    [writes(2)] __fxstat __fxstat64;
    [reads(2), writes(3)] __fxstatat __fxstatat64;
    [reads(1), writes(4)] statx;
    [reads(0), Moves(Write, Bytes(1, 2))] readlink __readlink_chk listxattr llistxattr;
    [reads(1), Moves(Write, Bytes(2, 3))] readlinkat __readlinkat_chk;
    [may(0), may(1), May(Bytes(2, 3))] getxattr lgetxattr fgetxattr setxattr lsetxattr fsetxattr;
    [may(0), may(1), may(2), may(3), may(4)] mount name_to_handle_at fanotify_mark quotactl mq_open ptrace;
    [writes(0)] pipe __pipe pipe2 uname sysinfo;

    // Time, signals and limits, whose pointers may be null or unused
    [may(0)] wait __wait times sigpending sigsuspend adjtimex mkstemp mkstemp64 mkostemp mkostemp64 mkdtemp;
    [may(1)] clock_gettime clock_getres clock_settime clock_adjtime getitimer timer_gettime timerfd_gettime
        getrusage getrlimit getrlimit64 setrlimit setrlimit64 futimens futimes signalfd mq_notify mq_getattr
        sched_getparam sched_setparam sched_rr_get_interval;
    [may(2)] waitid sched_setscheduler sched_getaffinity sched_setaffinity pthread_getaffinity_np
        pthread_setaffinity_np;
    [may(3)] epoll_ctl semctl;
    [may(0), may(1)] nanosleep __nanosleep thrd_sleep utime utimes lutimes settimeofday sigaltstack sigwait
        sigwaitinfo capget capset;
    [may(1), may(2)] accept accept4 getsockname getpeername setitimer utimensat futimesat mq_setattr
        pthread_setname_np pthread_getname_np;
    [may(2), may(3)] clock_nanosleep timer_settime timerfd_settime prlimit prlimit64;
    [may(0), may(1), may(2)] sigtimedwait getresuid getresgid;
    [May(Array(1, 0, 4))] getgroups setgroups;
    [May(Array(1, 2, 1))] klogctl;
}

/// One that is not found would fail every program that calls it.
#[test]
fn each_that_this_glibc_has_under_any_version_is_found() {
    let (glibc, _) =
        crate::shared::loader::module_of(SYSCALL.resolve().unwrap()).unwrap();
    let glibc = std::fs::read(glibc).unwrap();
    for name in
        ALL.iter().filter(|next| next.resolve().is_none()).map(|next| next.name())
    {
        let symbol = format!("\0{name}\0");
        assert!(
            !glibc.windows(symbol.len()).any(|bytes| bytes == symbol.as_bytes()),
            "{name}"
        );
    }
}
