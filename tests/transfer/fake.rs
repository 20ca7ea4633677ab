//! The library's suite on the fake driver, where a missing wait always gives wrong bytes.
#![cfg(target_os = "linux")]

macro_rules! driver_tests {
    ($(fn $name:ident() $body:block)*) => {$(
        #[test]
        fn $name() {
            let _alone = crate::control::take_turn();
            let before = crate::control::counters().violations;
            $body
            assert_eq!(crate::control::counters().violations, before, "use after free");
        }
    )*};
}

mod control;
mod faults;
mod suite;
