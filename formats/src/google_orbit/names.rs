//! The names in the events of `Orbit.h`, which are packed into eight words and a list of more.

use prost::Message;

/// Fields without a tag take the one after the last.
macro_rules! packed_name {
    ($function:ident, $(#[$first_field:meta])*) => {
        pub(super) fn $function(event: &[u8]) -> Option<String> {
            #[derive(Message)]
            struct Words(
                $(#[$first_field])* u64,
                #[prost(fixed64)] u64,
                #[prost(fixed64)] u64,
                #[prost(fixed64)] u64,
                #[prost(fixed64)] u64,
                #[prost(fixed64)] u64,
                #[prost(fixed64)] u64,
                #[prost(fixed64)] u64,
                #[prost(fixed64, repeated)] Vec<u64>,
            );
            let Words(a, b, c, d, e, f, g, h, more) = Words::decode(event).ok()?;
            Some(unpack([a, b, c, d, e, f, g, h].into_iter().chain(more)))
        }
    };
}

packed_name!(of_scope, #[prost(fixed64, tag = "4")]);
packed_name!(of_value, #[prost(fixed64, tag = "5")]);

fn unpack(words: impl Iterator<Item = u64>) -> String {
    let bytes: Vec<u8> = words
        .flat_map(u64::to_le_bytes)
        .take_while(|&byte| byte != 0)
        .collect();
    String::from_utf8_lossy(&bytes).into_owned()
}
