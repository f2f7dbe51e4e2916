//! A partition's compression, as its metadata holds it.

use std::fmt;

use barelog_segments::Codec;

/// How a partition compresses the records that are appended to it. Readers need not know.
///
/// The setting is stored with the partition. Records keep the form that they were stored in, and
/// what does not shrink is stored as it is.
///
/// ```
/// # let store = barelog::Store::in_memory()?;
/// let log = store.partition("log")?;
/// let mut writer = log.writer();
/// writer.set_compression(barelog::Compression::Zstd)?.wait()?;
/// writer.append_many(&["GET /index.html 200"; 10_000])?.wait()?;
/// let info = &store.info()?.partitions[0];
/// assert!(info.bytes < info.original_bytes / 10);
/// assert_eq!(&*log.get(9_999)?.unwrap(), b"GET /index.html 200");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// Records are stored as they are.
    #[default]
    None,
    /// LZ4, which is the quicker.
    Lz4,
    /// Zstandard at its default level, which saves more.
    Zstd,
}

impl Compression {
    /// Its value in the metadata, if it has one.
    pub(crate) fn encode(self) -> Option<&'static [u8]> {
        match self {
            Self::None => None,
            Self::Lz4 => Some(&[Codec::Lz4 as u8]),
            Self::Zstd => Some(&[Codec::Zstd as u8]),
        }
    }

    pub(crate) fn of(codec: Option<Codec>) -> Self {
        match codec {
            None => Self::None,
            Some(Codec::Lz4) => Self::Lz4,
            Some(Codec::Zstd) => Self::Zstd,
        }
    }
}

/// The codec that a value of the metadata names.
pub(crate) fn codec_in(value: Option<&[u8]>) -> Option<Codec> {
    let &[number] = value? else { return None };
    Codec::from_number(number)
}

impl fmt::Display for Compression {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::None => "none",
            Self::Lz4 => "lz4",
            Self::Zstd => "zstd",
        })
    }
}
