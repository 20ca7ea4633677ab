//! A stand-in for libcuda, for tests only. It runs queued work as late as CUDA's rules
//! allow, so a missing wait gives wrong bytes every time. It measures nothing.
//!
//! `FAKE_CUDA` holds comma-separated settings. The `fake_*` functions give a test in the
//! same process finer control.
//!
//! - Faults: `init=CODE`, `init_seconds=N`, `abort=1`, `version=N`, `devices=N`,
//!   `device_memory=BYTES`, `pinned_memory=BYTES`, `fail_call=N`, and `cupti=CODE` for a subscriber.
//! - `no_sanitizer=1`: the Sanitizer API refuses, as it also does with `cupti`.
//! - `batching=1`: as on Windows, work reaches the GPU only at a query or a wait.
//! - `reuses_events=1`: a destroyed event's handle is given out again, before that slow call returns.
//! - `dropped=N`: CUPTI says that it has dropped so many records.
//! - `exclusive=1`: a second process gets no context. This and `batching` share events.
//! - `no_registering=1`, `copy_engines=N`, `integrated=1` and `coherent=1`.
//! - `box=N`: which of several machines of one model it is.
//! - `link_generation=N` and `link_width=N`: what NVML reports.
//! - `neighbour_percent=N`: the share of the GPU's time that a kernel sees another process take.

mod activity;
mod api;
mod cupti;
mod habits;
mod kernels;
mod machine;
mod nvml;
mod sanitizer;
