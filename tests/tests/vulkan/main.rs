//! The Vulkan layer against programs that log what they really did, on each build of lavapipe.

/// Defines each function as one test for each driver. With the last, game and layer are 32-bit.
macro_rules! on_each_driver {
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

            #[test]
            fn i386() {
                run(orbit_tests::Driver::I386);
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
