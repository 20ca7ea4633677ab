//! NVIDIA's Sanitizer API. It reports the driver's calls as CUPTI does, and can also patch a loaded
//! module so that its kernels call the functions in `kernels/patches.cu`.

use super::driver;
use crate::shared::loader::{self, Library};
use crate::shared::search;
use crate::sys::cuda;
use std::collections::BTreeSet;
use std::ffi::{CStr, CString, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::{Mutex, OnceLock, PoisonError, RwLock};

#[repr(align(8))]
struct Aligned<T: ?Sized>(T);

static PATCHES: &Aligned<[u8]> =
    &Aligned(*include_bytes!("../../kernels/patches.fatbin"));
const PATCHED: [(u32, &CStr); 6] = [
    (cuda::SANITIZER_INSTRUCTION_GLOBAL_MEMORY_ACCESS, c"on_access"),
    (cuda::SANITIZER_INSTRUCTION_MEMCPY_ASYNC, c"on_async_copy"),
    (cuda::SANITIZER_INSTRUCTION_BULK_COPY_GLOBAL_TO_SHARED, c"on_bulk_load"),
    (cuda::SANITIZER_INSTRUCTION_BULK_COPY_SHARED_TO_GLOBAL, c"on_bulk_store"),
    (cuda::SANITIZER_INSTRUCTION_BULK_REDUCTION_SHARED_TO_GLOBAL, c"on_bulk_reduction"),
    (cuda::SANITIZER_INSTRUCTION_CUDA_BARRIER, c"on_barrier"),
];
/// The number of `cuCtxSynchronize_v2`.
const NEW_WAIT: u32 = 800;

/// After its user's data, the domain and the number of what has happened.
pub type Callback = unsafe extern "C" fn(usize, u32, u32, *const c_void);

pub struct Sanitizer {
    handle: usize,
    patched: RwLock<BTreeSet<usize>>,
    unsubscribe: unsafe extern "C" fn(usize) -> u32,
    enable: unsafe extern "C" fn(u32, usize, u32, u32) -> u32,
    enable_domain: unsafe extern "C" fn(u32, usize, u32) -> u32,
    state: unsafe extern "C" fn(&mut u32, usize, u32, u32) -> u32,
    add_patches: unsafe extern "C" fn(*const u8, usize) -> u32,
    choose: unsafe extern "C" fn(u32, usize, *const c_char) -> u32,
    patch: unsafe extern "C" fn(usize) -> u32,
    unpatch: unsafe extern "C" fn(usize) -> u32,
    set_data: unsafe extern "C" fn(
        cuda::Sanitizer_LaunchHandle,
        cuda::CUfunction,
        cuda::Sanitizer_StreamHandle,
        usize,
    ) -> u32,
}

static SANITIZER: OnceLock<Sanitizer> = OnceLock::new();

pub fn get() -> Option<&'static Sanitizer> {
    SANITIZER.get()
}

pub fn is_present() -> bool {
    get().is_some()
}

/// With every function of the driver's turned on. `None` if no library can be found that works.
pub fn subscribe(callback: Callback) -> Option<&'static Sanitizer> {
    let needs_new_wait =
        driver::has_new_wait() && !loader::is_loaded(c"libcudart.so.12");
    let found = search::sanitizers().into_iter().find_map(|path| {
        let one = Sanitizer::open(
            &CString::new(path.as_os_str().as_bytes()).ok()?,
            callback,
        )?;
        let domain = cuda::SANITIZER_CB_DOMAIN_DRIVER_API;
        // SAFETY: they check the subscriber.
        unsafe {
            if (!needs_new_wait || one.enable(domain, NEW_WAIT, true))
                && (one.enable_domain)(1, one.handle, domain) == 0
            {
                return Some(one);
            }
            (one.unsubscribe)(one.handle);
        }
        None
    })?;
    Some(SANITIZER.get_or_init(|| found))
}

impl Sanitizer {
    fn open(path: &CStr, callback: Callback) -> Option<Self> {
        let library = Library::open(path)?;
        // SAFETY: the types are those of sanitizer.h.
        unsafe {
            let mut one = Self {
                handle: 0,
                patched: RwLock::default(),
                unsubscribe: library.function(c"sanitizerUnsubscribe")?,
                enable: library.function(c"sanitizerEnableCallback")?,
                enable_domain: library.function(c"sanitizerEnableDomain")?,
                state: library.function(c"sanitizerGetCallbackState")?,
                add_patches: library.function(c"sanitizerAddPatches")?,
                choose: library.function(c"sanitizerPatchInstructions")?,
                patch: library.function(c"sanitizerPatchModule")?,
                unpatch: library.function(c"sanitizerUnpatchModule")?,
                set_data: library.function(c"sanitizerSetLaunchCallbackData")?,
            };
            let subscribe: unsafe extern "C" fn(&mut usize, Callback, usize) -> u32 =
                library.function(c"sanitizerSubscribe")?;
            (subscribe(&mut one.handle, callback, 0) == 0).then_some(one)
        }
    }

    pub fn enable(&self, domain: u32, id: u32, is_on: bool) -> bool {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: it checks the subscriber and the numbers.
        unsafe { (self.enable)(is_on.into(), self.handle, domain, id) == 0 }
    }

    pub fn is_enabled(&self, domain: u32, id: u32) -> bool {
        let mut is_on = 0;
        // SAFETY: it checks the subscriber, and fills the place.
        unsafe { (self.state)(&mut is_on, self.handle, domain, id) == 0 && is_on != 0 }
    }

    /// From just before it is patched until it no longer is.
    pub fn is_patched(&self, module: usize) -> bool {
        self.patched.read().unwrap_or_else(PoisonError::into_inner).contains(&module)
    }

    pub fn note(&self, module: usize, is_patched: bool) {
        let mut all = self.patched.write().unwrap_or_else(PoisonError::into_inner);
        if is_patched {
            all.insert(module)
        } else {
            all.remove(&module)
        };
    }

    /// It and the next two wait for the GPU to be idle.
    ///
    /// # Safety
    /// The context must be live, and no other thread may be in one of the three.
    pub unsafe fn add_patches(&self, context: usize) -> bool {
        // Only now, since it costs each node of every graph a little.
        self.enable(
            cuda::SANITIZER_CB_DOMAIN_GRAPHS,
            cuda::SANITIZER_CBID_GRAPHS_NODE_LAUNCH_BEGIN,
            true,
        );
        // SAFETY: the caller's promise. The image is a fat binary.
        unsafe { (self.add_patches)(PATCHES.0.as_ptr(), context) == 0 }
    }

    /// # Safety
    /// As for `add_patches`, and the module must be loaded.
    pub unsafe fn patch(&self, module: usize) -> bool {
        self.note(module, true);
        // SAFETY: the caller's promise. An older library refuses the kinds of instruction that its GPUs lack.
        unsafe {
            let chosen = PATCHED
                .map(|(kind, name)| (self.choose)(kind, module, name.as_ptr()) == 0);
            chosen[0] && (self.patch)(module) == 0
        }
    }

    /// # Safety
    /// As for `patch`.
    pub unsafe fn unpatch(&self, module: usize) {
        // SAFETY: the caller's promise.
        unsafe { (self.unpatch)(module) };
        self.note(module, false);
    }

    /// # Safety
    /// The launch must be that of the callback in progress, and the record must outlast it.
    pub unsafe fn set_record(
        &self,
        launch: &cuda::Sanitizer_LaunchData,
        record: usize,
    ) -> bool {
        // SAFETY: the caller's promise.
        unsafe {
            (self.set_data)(launch.hLaunch, launch.function, launch.hStream, record)
                == 0
        }
    }
}
