//! The Vulkan layer against programs that log what they really did, on both builds of lavapipe.

/// Defines each function as two tests, one for each driver.
macro_rules! on_both_drivers {
    ($($(#[$comment:meta])* fn $name:ident($driver:ident) $body:block)+) => {$(
        $(#[$comment])*
        mod $name {
            use super::*;

            fn run($driver: orbit_tests::Driver) {
                let is_ready = $driver.can_validate();
                orbit_tests::require!(is_ready, "no {:?} lavapipe with a validation layer", $driver);
                $body
            }

            #[test]
            fn debian() {
                run(orbit_tests::Driver::Debian);
            }

            #[test]
            fn new() {
                run(orbit_tests::Driver::New);
            }
        }
    )+};
}

mod attach;
mod bad_input;
mod calls;
mod case;
mod hardware;
mod sample;
mod spans;
mod timing;
mod validation;
