//! The user's key.

use std::fmt;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::sync::Arc;

use barelog_nvme::open_private;
use zeroize::Zeroizing;

use super::wiping_stack;

/// More than the digits of a key, with any white space that an editor adds.
const LONGEST_FILE: usize = 256;

/// A key of 256 bits, for [`Options::key`](crate::Options::key). Make it from a source of
/// randomness, and never from a password.
///
/// Its clones share one copy of the bytes, which is wiped with the last of them. It never prints
/// them.
///
/// ```
/// use barelog::{Error, Key, KeyError, Options, Store};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("log");
/// # let random_bytes = [7; 32];
/// Store::create(&path, Options::default().key(Key::new(&random_bytes)))?.close()?;
/// let without = Store::open(&path, Options::default());
/// assert!(matches!(without, Err(Error::Key(KeyError::Missing))));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Key(Arc<Zeroizing<[u8; Key::LENGTH]>>);

impl Key {
    /// The bytes of a key.
    pub const LENGTH: usize = 32;

    /// A key with a copy of these bytes. To wipe the original is the caller's job.
    pub fn new(bytes: &[u8; Self::LENGTH]) -> Self {
        Self::filled_by(|key| key.copy_from_slice(bytes)).0
    }

    /// Reads a file that holds 64 hexadecimal digits, such as `openssl rand -hex 32` prints. It may
    /// be a pipe. A file is synced, so that a power cut cannot take a new key from a store that has it.
    ///
    /// # Errors
    /// [`ErrorKind::InvalidData`] if it holds anything else, or only zeros. The message shows none of it.
    pub fn read(path: impl AsRef<Path>) -> io::Result<Self> {
        let file = open_private(|| File::open(&path))?;
        // It never has to grow, which would leave a copy behind.
        let mut text = Zeroizing::new(Vec::with_capacity(2 * LONGEST_FILE));
        wiping_stack(|| (&file).take(LONGEST_FILE as u64).read_to_end(&mut text))?;
        if file.metadata()?.is_file() {
            sync(&file)?;
            // A folder that cannot be opened is not one in which this user has just made the file.
            if let Ok(folder) = folder_of(path.as_ref()) {
                sync(&folder)?;
            }
        }
        match Self::filled_by(|key| hex::decode_to_slice(text.trim_ascii(), key)) {
            (key, Ok(())) if text.len() < LONGEST_FILE && key.bytes() != &[0; _] => Ok(key),
            _ => Err(io::Error::new(
                ErrorKind::InvalidData,
                "it must hold 64 hexadecimal digits and nothing else, and not all zeros; make a key with \
                 `openssl rand -hex 32`",
            )),
        }
    }

    /// The bytes are written where they stay, since a move would leave a copy.
    fn filled_by<T>(fill: impl FnOnce(&mut [u8; Self::LENGTH]) -> T) -> (Self, T) {
        let mut bytes = Arc::new(Zeroizing::new([0; Self::LENGTH]));
        let target = Arc::get_mut(&mut bytes).expect("it was just made");
        let outcome = wiping_stack(|| fill(target));
        (Self(bytes), outcome)
    }

    pub(super) fn bytes(&self) -> &[u8; Self::LENGTH] {
        &self.0
    }
}

fn folder_of(path: &Path) -> io::Result<File> {
    let mut real = path.canonicalize()?;
    real.pop();
    open_private(|| File::open(real))
}

/// A file system that cannot sync has nothing to lose in a power cut.
fn sync(file: &File) -> io::Result<()> {
    file.sync_all().or_else(|error| match error.kind() {
        ErrorKind::InvalidInput | ErrorKind::ReadOnlyFilesystem => Ok(()),
        _ => Err(error),
    })
}

impl fmt::Debug for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Key(..)")
    }
}
