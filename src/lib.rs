//! Moving data between CPU and GPU: the code behind the book *In Flight*.
//!
//! [`transfer`] is the library. With default features off, it is all that is built.

#[cfg(doc)]
#[doc(inline)]
pub use inflight_transfer as transfer;

// With the line above, the compiler's messages would say `inflight::inflight_transfer`.
#[cfg(not(doc))]
pub mod transfer {
    pub use inflight_transfer::*;
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct ReadmeExample;
