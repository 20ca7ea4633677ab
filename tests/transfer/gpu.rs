//! The library's suite on a real GPU. `docs/maintaining/tests.md` gives the commands.

macro_rules! driver_tests {
    ($(fn $name:ident() $body:block)*) => {$(
        #[test]
        #[ignore = "needs an NVIDIA GPU"]
        fn $name() $body
    )*};
}

mod suite;
