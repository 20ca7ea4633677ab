//! Both files hold records of NUL-separated fields.

use std::fmt::{Display, Write};
use std::str::FromStr;

/// Declares an enum that the log holds by its number.
macro_rules! numbered {
    ($(#[$about:meta])* $name:ident { $($(#[$meaning:meta])* $variant:ident,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name { $($(#[$meaning])* $variant,)* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];
        }
    };
}

pub(crate) use numbered;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Frame {
    Python {
        file: String,
        line: u32,
        function: String,
    },
    /// An address as it stands in that file.
    Native {
        file: String,
        address: u64,
    },
}

#[derive(Default)]
pub struct Writer(pub String);

impl Writer {
    pub fn put(&mut self, field: impl Display) -> &mut Self {
        let start = self.0.len();
        let _ = write!(self.0, "{field}");
        if self.0[start..].contains('\0') {
            let clean = self.0.split_off(start).replace('\0', " ");
            self.0 += &clean;
        }
        self.0.push('\0');
        self
    }

    pub fn stack(&mut self, frames: &[Frame]) -> &mut Self {
        self.put(frames.len());
        for frame in frames {
            match frame {
                Frame::Python { file, line, function } => {
                    self.put(true).put(file).put(line).put(function)
                }
                Frame::Native { file, address } => {
                    self.put(false).put(file).put(address)
                }
            };
        }
        self
    }
}

pub struct Reader<'a>(pub std::str::Split<'a, char>);

impl Reader<'_> {
    pub fn take<T: FromStr>(&mut self) -> Option<T> {
        self.0.next()?.parse().ok()
    }

    pub fn one_of<T: Copy>(&mut self, all: &[T]) -> Option<T> {
        all.get(self.take::<usize>()?).copied()
    }

    pub fn stack(&mut self) -> Option<Vec<Frame>> {
        let frames = (0..self.take::<usize>()?).map(|_| {
            Some(match self.take()? {
                true => Frame::Python {
                    file: self.take()?,
                    line: self.take()?,
                    function: self.take()?,
                },
                false => Frame::Native { file: self.take()?, address: self.take()? },
            })
        });
        frames.collect()
    }
}
