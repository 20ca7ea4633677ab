//! An access as the log gives it.

use crate::check::origin::Source;
use crate::check::state::Agent;
use inflight_races::StreamName;
use inflight_wire::log::{self, Side};

impl Agent {
    /// `None` if the log is full.
    pub fn side(
        &mut self,
        source: &Source,
        writes: bool,
        stream: Option<StreamName>,
    ) -> Option<Side> {
        let (log, origin) = (&mut self.findings.log, &source.origin);
        let made =
            stream.and_then(|name| self.streams.made(self.checker.stream_named(name)?));
        let buffer = source
            .buffer
            .as_ref()
            .filter(|buffer| !buffer.made.shared_frames().is_empty());
        Some(Side {
            action: origin.action,
            writes,
            name: origin.name.to_string(),
            operator: origin.operator.as_ref().map_or("", |one| &one.name).into(),
            tensor: source.shape.map_or(String::new(), |shape| shape.to_string()),
            stream: stream.map(|stream| match stream {
                StreamName::Default => log::StreamName::Default,
                StreamName::PerThread(number) => log::StreamName::PerThread(number),
                StreamName::Created(number) => log::StreamName::Created(number),
            }),
            stream_made: made
                .and_then(|(stack, earlier)| Some((log.stack(stack)?, *earlier))),
            buffer_made: buffer.and_then(|buffer| log.stack(&buffer.made)),
            stack: log.stack(source.stack())?,
            is_other_thread: source.stack().is_other_thread,
            captured: source.replay.as_ref().and_then(|_| log.stack(&origin.stack)),
            site: source.lasting_site(stream),
        })
    }
}
