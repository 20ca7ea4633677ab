//! What both halves use. Nothing here knows of either.

pub mod cupti;
pub mod driver;
pub mod environment;
pub mod heap;
pub mod inside;
pub mod loader;
pub mod mapped;
pub mod os;
pub mod python;
pub mod search;
pub mod settings;
pub mod stack;
pub mod torch;
pub mod walks;
