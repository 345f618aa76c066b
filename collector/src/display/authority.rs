//! Finds an X server's cookie in an `.Xauthority` file.

/// The one kind of authorisation that servers use today.
pub(super) const COOKIE_NAME: &[u8] = b"MIT-MAGIC-COOKIE-1";
/// The address families of entries for this machine, and for any.
const LOCAL_OR_WILD: [u16; 2] = [256, 65535];

fn number(file: &mut &[u8]) -> Option<u16> {
    Some(u16::from_be_bytes(file.split_off(..2)?.try_into().ok()?))
}

/// A big-endian length, and that many bytes.
fn field<'a>(file: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = number(file)?;
    file.split_off(..usize::from(len))
}

/// The cookie of a local display. One that is filed under `host` comes first, but a container may
/// have another name than ours.
pub(super) fn cookie<'a>(mut file: &'a [u8], host: &[u8], display: u16) -> Option<&'a [u8]> {
    let wanted = display.to_string();
    let entries = std::iter::from_fn(|| {
        let family = number(&mut file)?;
        let mut next = || field(&mut file);
        Some((family, [next()?, next()?, next()?, next()?]))
    });
    let fitting = entries.filter(|(family, [_, display, name, _])| {
        LOCAL_OR_WILD.contains(family)
            && (display.is_empty() || *display == wanted.as_bytes())
            && *name == COOKIE_NAME
    });
    let best = fitting.min_by_key(|(_, [address, ..])| *address != host);
    best.map(|(_, [.., cookie])| cookie)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cookie_is_that_of_the_display_and_if_possible_of_the_host() {
        let mut file = Vec::new();
        let entries = [
            (0u16, "here", "1", "remote"),
            (256, "old name", "1", "stale"),
            (256, "here", "1", "right"),
            (65535, "", "2", "wild"),
        ];
        for (family, host, display, cookie) in entries {
            file.extend(family.to_be_bytes());
            for field in [
                host.as_bytes(),
                display.as_bytes(),
                COOKIE_NAME,
                cookie.as_bytes(),
            ] {
                file.extend((field.len() as u16).to_be_bytes());
                file.extend(field);
            }
        }
        assert_eq!(cookie(&file, b"here", 1), Some(&b"right"[..]));
        assert_eq!(cookie(&file, b"other", 1), Some(&b"stale"[..]));
        assert_eq!(cookie(&file, b"here", 2), Some(&b"wild"[..]));
        assert_eq!(cookie(&file[..file.len() - 1], b"here", 2), None);
        assert_eq!(cookie(&file, b"here", 3), None);
    }
}
