//! The secret that admits a client, and the file that holds it.

use std::fmt;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use orbit_user::output::open_regular;
use orbit_user::{Error, Result, User, as_caller};
use ring::rand::{SecureRandom, SystemRandom};

/// How much of a token file is read.
const MOST_BYTES: u64 = 1024;

#[derive(Clone)]
pub(crate) struct Token([u8; Self::LEN]);

impl Token {
    pub(super) const LEN: usize = 32;

    pub(crate) fn fresh() -> Result<Self> {
        let mut bytes = [0; Self::LEN];
        let filled = SystemRandom::new().fill(&mut bytes);
        filled.map_err(|_| Error::new("the kernel gives no random numbers for a token"))?;
        Ok(Self(bytes))
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        bytes.try_into().ok().map(Self)
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// Compares in constant time, so that the time does not tell how much of a guess was right.
    pub(crate) fn matches(&self, other: &Self) -> bool {
        let differences = self.0.iter().zip(other.0).map(|(a, b)| a ^ b);
        differences.fold(0, |all, one| std::hint::black_box(all | one)) == 0
    }

    /// Reads hexadecimal digits, however an editor has saved them: in either case, with white space, a
    /// byte order mark, or as UTF-16.
    pub(crate) fn parse(text: &[u8]) -> Option<Self> {
        let text = encoding_rs::UTF_8.decode(text).0;
        // UTF-16 without a mark reads as letters with a zero beside each.
        let letters = text
            .chars()
            .filter(|it| *it != '\0' && !it.is_ascii_whitespace());
        let digits = letters.map(|letter| letter.to_digit(16));
        let digits: Vec<u32> = digits.collect::<Option<_>>()?;
        let (pairs, []) = digits.as_chunks() else {
            return None;
        };
        Self::from_bytes(&Vec::from_iter(
            pairs.iter().map(|[high, low]| (high * 16 + low) as u8),
        ))
    }

    pub(crate) fn load(path: &Path) -> Result<Self> {
        let file = path.display();
        let text = File::open(path).and_then(head).map_err(|error| match error.kind() {
            ErrorKind::NotFound => Error::new(format!(
                "there is no token at {file}; check the port, start `orbit serve`, or name the file that it writes with --token-file"
            )),
            ErrorKind::PermissionDenied => Error::new(format!(
                "the token in {file} is another user's; start the service with `--for` and your name"
            )),
            _ => Error::reading(path, &error),
        })?;
        Self::parse(&text).ok_or_else(|| {
            Error::new(format!(
                "{file} does not hold a token, which is 64 hexadecimal digits; name the file that `orbit serve` writes"
            ))
        })
    }

    /// Writes a file that only the acting user can read. It replaces nothing but an older token.
    pub(crate) fn save(&self, path: &Path) -> Result<()> {
        let path = &std::path::absolute(path).map_err(|error| Error::writing(path, &error))?;
        let saved = match as_caller(|| self.write(path)) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied && is_roots_own(path) => {
                self.write(path)
            }
            saved => saved,
        };
        saved.map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => Error::new(format!(
                "{} exists and is not a token; give --token-file another name",
                path.display()
            )),
            _ => Error::writing(path, &error),
        })
    }

    fn write(&self, path: &Path) -> io::Result<()> {
        match open_regular(path).and_then(head) {
            Ok(old) if old.is_empty() || Self::parse(&old).is_some() => {}
            Err(error) if error.kind() != ErrorKind::InvalidInput => (error.kind()
                == ErrorKind::NotFound)
                .then_some(())
                .ok_or(error)?,
            _ => return Err(ErrorKind::AlreadyExists.into()),
        }
        let mut file = tempfile::Builder::new()
            .prefix(".orbit-")
            .permissions(Permissions::from_mode(0o600))
            .tempfile_in(path.parent().unwrap_or(path))
            .map_err(|error| io::Error::from(error.kind()))?;
        writeln!(file, "{self}")?;
        if let Some(user) = User::caller() {
            std::os::unix::fs::fchown(&file, Some(user.uid), Some(user.gid))?;
        }
        file.persist(path)?;
        Ok(())
    }

    /// Removes the file, unless another service has taken it over.
    pub(crate) fn withdraw(&self, path: &Path) {
        let remove = || match open_regular(path)
            .and_then(head)
            .map(|text| Self::parse(&text))?
        {
            Some(token) if token.matches(self) => fs::remove_file(path),
            _ => Ok(()),
        };
        // A failure is harmless: once its service has gone, a token admits nobody.
        if as_caller(remove).is_err() && is_roots_own(path) {
            let _ = remove();
        }
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

fn head(file: File) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    file.take(MOST_BYTES).read_to_end(&mut text)?;
    Ok(text)
}

/// Whether every folder on the way to `path` is root's and safe from other users, who could
/// otherwise redirect root's write with a link.
fn is_roots_own(path: &Path) -> bool {
    let is_safe = |folder: &Path| {
        let is_sticky_or_private = |mode: u32| mode & 0o022 == 0 || mode & 0o1000 != 0;
        folder.symlink_metadata().is_ok_and(|it| it.uid() == 0)
            && folder
                .metadata()
                .is_ok_and(|it| it.uid() == 0 && is_sticky_or_private(it.mode()))
    };
    path.ancestors().skip(1).all(is_safe)
}
