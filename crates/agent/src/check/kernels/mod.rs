//! Which bytes a kernel touches, where no operator's tensors say.
//!
//! Its arguments bound them: it may touch any buffer that it is given an address in. Only if that
//! bound conflicts with another access is its footprint needed. That comes from the launch's own
//! measurement, or else from the kernel's other launches.

pub mod arguments;
pub mod footprints;
pub mod launch;
pub mod observations;
pub mod registry;
