//! What an experiment measured, and how it is shown. Nothing here needs CUDA.
//!
//! A [`Recording`](recording::Recording) holds [`Series`](recording::Series) of timings, values,
//! timelines and [`Claim`](recording::Claim)s, and names the [`Figure`](recording::Figure)s that
//! show them. Each renderer in [`render`] takes [`Side`](render::side::Side)s, which are several
//! machines' recordings of one experiment. A [`Report`](render::report::Report) is all of them on one page.

pub mod recording;
pub mod render;
