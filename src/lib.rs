//! Moving data between CPU and GPU: the code behind the book *In Flight*.
//!
//! [`transfer`] is the library. With default features off, it is all that is built.

#[doc(inline)]
pub use inflight_transfer as transfer;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct ReadmeExample;
