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

        impl $crate::Field for $name {
            fn write(&self, out: &mut $crate::fields::Writer) {
                out.put(*self as usize);
            }

            fn read(fields: &mut $crate::fields::Reader) -> Option<Self> {
                fields.one_of(Self::ALL)
            }
        }
    };
}

/// Declares a struct that the log holds field by field.
macro_rules! record {
    ($(#[$about:meta])* $name:ident { $($(#[$meaning:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$about])*
        #[derive(Clone, Debug, PartialEq)]
        pub struct $name { $($(#[$meaning])* pub $field: $type,)* }

        impl Field for $name {
            fn write(&self, out: &mut Writer) {
                $(self.$field.write(out);)*
            }

            fn read(fields: &mut Reader) -> Option<Self> {
                Some(Self { $($field: Field::read(fields)?,)* })
            }
        }
    };
}

/// Declares an enum that the log holds as a variant's name and its fields.
macro_rules! records {
    ($(#[$about:meta])* $name:ident { $($(#[$meaning:meta])* $variant:ident $(($($field:ident: $type:ty),*))?,)* }) => {
        $(#[$about])*
        #[derive(Clone, Debug, PartialEq)]
        pub enum $name { $($(#[$meaning])* $variant $(($($type),*))?,)* }

        impl Field for $name {
            fn write(&self, out: &mut Writer) {
                match self {
                    $(Self::$variant $(($($field),*))? => {
                        out.put(stringify!($variant));
                        $($($field.write(out);)*)?
                    })*
                }
            }

            fn read(fields: &mut Reader) -> Option<Self> {
                match fields.0.next()? {
                    $(stringify!($variant) => Some(Self::$variant $(($(<$type>::read(fields)?),*))?),)*
                    _ => None,
                }
            }
        }
    };
}

pub(crate) use {numbered, record, records};

pub trait Field: Sized {
    fn write(&self, out: &mut Writer);
    fn read(fields: &mut Reader) -> Option<Self>;

    fn encode(&self) -> String {
        let mut out = Writer::default();
        self.write(&mut out);
        out.0
    }

    fn decode(text: &str) -> Option<Self> {
        Self::read(&mut Reader(text.split('\0')))
    }
}

macro_rules! as_text {
    ($($type:ty),*) => {$(
        impl Field for $type {
            fn write(&self, out: &mut Writer) {
                out.put(self);
            }

            fn read(fields: &mut Reader) -> Option<Self> {
                fields.take()
            }
        }
    )*};
}

as_text!(bool, u64, usize, String);

impl<T: Field> Field for Vec<T> {
    fn write(&self, out: &mut Writer) {
        out.put(self.len());
        self.iter().for_each(|one| one.write(out));
    }

    fn read(fields: &mut Reader) -> Option<Self> {
        (0..fields.take::<usize>()?).map(|_| T::read(fields)).collect()
    }
}

impl<T: Field> Field for Option<T> {
    fn write(&self, out: &mut Writer) {
        out.put(self.is_some());
        self.iter().for_each(|one| one.write(out));
    }

    fn read(fields: &mut Reader) -> Option<Self> {
        if fields.take()? { T::read(fields).map(Some) } else { Some(None) }
    }
}

impl<T: Field> Field for Box<T> {
    fn write(&self, out: &mut Writer) {
        T::write(self, out);
    }

    fn read(fields: &mut Reader) -> Option<Self> {
        T::read(fields).map(Self::new)
    }
}

impl<A: Field, B: Field> Field for (A, B) {
    fn write(&self, out: &mut Writer) {
        self.0.write(out);
        self.1.write(out);
    }

    fn read(fields: &mut Reader) -> Option<Self> {
        Some((A::read(fields)?, B::read(fields)?))
    }
}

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
    pub fn add(&mut self, field: &impl Field) -> &mut Self {
        field.write(self);
        self
    }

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
}

pub struct Reader<'a>(pub std::str::Split<'a, char>);

impl Reader<'_> {
    pub fn take<T: FromStr>(&mut self) -> Option<T> {
        self.0.next()?.parse().ok()
    }

    pub fn one_of<T: Copy>(&mut self, all: &[T]) -> Option<T> {
        all.get(self.take::<usize>()?).copied()
    }
}

impl Field for Frame {
    fn write(&self, out: &mut Writer) {
        match self {
            Self::Python { file, line, function } => {
                out.put(true).put(file).put(line).put(function)
            }
            Self::Native { file, address } => out.put(false).put(file).put(address),
        };
    }

    fn read(fields: &mut Reader) -> Option<Self> {
        Some(match fields.take()? {
            true => Self::Python {
                file: fields.take()?,
                line: fields.take()?,
                function: fields.take()?,
            },
            false => Self::Native { file: fields.take()?, address: fields.take()? },
        })
    }
}
