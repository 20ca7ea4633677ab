//! Stops a file that would take too long or too much memory, as its bytes go by.

use std::io::{self, Read};

pub const MOST_BYTES: u64 = 4 << 30;
pub const MOST_EVENTS: usize = 20_000_000;
pub const MOST_DEVICES: usize = 16;
pub const TOO_LARGE: &str = "it is over 4 GiB unpacked. Record fewer steps";
const DEEPEST: u32 = 64;
/// From one brace to the next, which bounds any one string, and any padding.
const LONGEST_STRETCH: u32 = 16 << 20;

pub struct Limited<R> {
    json: R,
    bytes: u64,
    depth: u32,
    stretch: u32,
    in_string: bool,
    escaped: bool,
}

impl<R> Limited<R> {
    pub fn new(json: R) -> Self {
        Self { json, bytes: 0, depth: 0, stretch: 0, in_string: false, escaped: false }
    }
}

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.json.read(buffer)?;
        self.bytes += count as u64;
        for &byte in &buffer[..count] {
            self.stretch += 1;
            match byte {
                _ if self.escaped => self.escaped = false,
                b'"' => self.in_string ^= true,
                b'\\' => self.escaped = self.in_string,
                _ if self.in_string => {}
                b'{' => (self.depth, self.stretch) = (self.depth + 1, 0),
                b'[' => self.depth += 1,
                b'}' | b']' => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
            if self.depth > DEEPEST {
                return Err(io::Error::other(
                    "it nests over 64 levels deep, as no trace does",
                ));
            }
        }
        match () {
            _ if self.bytes > MOST_BYTES => Err(io::Error::other(TOO_LARGE)),
            _ if self.stretch > LONGEST_STRETCH => {
                Err(io::Error::other("it has a value of over 16 MiB, as no trace does"))
            }
            _ => Ok(count),
        }
    }
}
