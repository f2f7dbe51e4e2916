//! What fio files an I/O under, and options that have a value for each direction.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Read,
    Write,
    Sync,
}

impl Direction {
    pub(crate) const ALL: [Self; 3] = [Self::Read, Self::Write, Self::Sync];
    /// Those that move bytes, in the order of a [`ByDirection`].
    pub(crate) const TRANSFERS: [Self; 2] = [Self::Read, Self::Write];

    pub(crate) fn name(self) -> &'static str {
        ["read", "write", "sync"][self as usize]
    }
}

/// An option's values for reads and for writes. One that is missing keeps its default.
pub(crate) type ByDirection<T> = [Option<T>; 2];

/// Reads `BOTH` or `READS,WRITES`. A third value is for trims, which no job makes.
pub(crate) fn by_direction<T>(
    parse: impl Fn(&str) -> Result<T, String> + Clone,
) -> impl Fn(&str) -> Result<ByDirection<T>, String> + Clone {
    move |text| {
        let one = |part: &str| (!part.is_empty()).then(|| parse(part)).transpose();
        match text.splitn(4, ',').map(str::trim).collect::<Vec<_>>()[..] {
            [both] => Ok([Some(parse(both)?), Some(parse(both)?)]),
            [reads, writes] => Ok([one(reads)?, one(writes)?]),
            [reads, writes, trims] => one(trims).and(Ok([one(reads)?, one(writes)?])),
            _ => Err("expected at most three values: for reads, for writes and for trims".into()),
        }
    }
}
