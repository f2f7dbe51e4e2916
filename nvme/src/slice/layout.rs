//! Finds the places of new slices.

use super::table::{ALIGNMENT, MOST_SLICES, SMALLEST, Slice};
use crate::locator::{SLICE_NAME_RULE, is_slice_name};
use crate::{Address, Extent, SliceError};

/// Where new slices go. By default they share the largest free range in equal parts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Layout {
    size: Option<u64>,
    start: Option<u64>,
}

impl Layout {
    /// Gives each slice this size, rounded down to whole MiB, in the first free range that fits.
    #[must_use]
    pub fn size(self, bytes: u64) -> Self {
        Self { size: Some(bytes), ..self }
    }

    /// Lays the slices end to end from this byte of the device, which is a multiple of 1 MiB.
    /// Without a size, they share the free range from there on.
    #[must_use]
    pub fn start(self, byte: u64) -> Self {
        Self { start: Some(byte), ..self }
    }

    /// The `old` slices and one for each name, in the order of their addresses.
    #[doc(hidden)]
    pub fn place(
        self,
        names: &[&str],
        old: &[Slice],
        device_size: u64,
    ) -> Result<Vec<Slice>, SliceError> {
        self.check(names, old)?;
        let (mut all, end) = (old.to_vec(), whole_units(device_size));
        let mut next = self.start;
        let share = || whole_units(room(old, end, self.start) / names.len() as u64).max(SMALLEST);
        let size = self.size.map_or_else(share, whole_units);
        for name in names {
            let first_fit = || free(&all, end).find(|range| range.length >= size);
            let no_room = || SliceError::NoRoom { size, free: room(&all, end, next) };
            let start = next.or_else(|| Some(first_fit()?.start.0)).ok_or_else(no_room)?;
            let wanted = Extent::new(Address(start), size.min(u64::MAX - start));
            if let Some(other) = all.iter().find(|other| other.extent().overlaps(wanted)) {
                let (name, extent) = (other.name.clone(), other.extent());
                return Err(SliceError::Overlap { name, extent });
            }
            if wanted.end().0 > end {
                return Err(no_room());
            }
            next = next.map(|_| wanted.end().0);
            let index = all.partition_point(|other| other.start < start);
            all.insert(index, Slice { name: (*name).into(), start, size });
        }
        Ok(all)
    }

    fn check(self, names: &[&str], old: &[Slice]) -> Result<(), SliceError> {
        let invalid = |rule: String| Err(SliceError::Invalid(rule));
        if names.is_empty() {
            return invalid("no slice was named, so give at least one name".into());
        }
        if old.len() + names.len() > MOST_SLICES {
            return invalid(format!("a device has at most {MOST_SLICES} slices, so ask for fewer"));
        }
        for (index, &name) in names.iter().enumerate() {
            if !is_slice_name(name) {
                return invalid(format!("{name:?} cannot name a slice: {SLICE_NAME_RULE}"));
            }
            if names[..index].contains(&name) || old.iter().any(|slice| slice.name == name) {
                return Err(SliceError::Exists(name.into()));
            }
        }
        if let Some(size @ ..SMALLEST) = self.size {
            return invalid(format!("a slice needs at least 2 MiB, and {size} bytes are less"));
        }
        match self.start {
            Some(start) if start == 0 || !start.is_multiple_of(ALIGNMENT) => invalid(format!(
                "a slice cannot start at byte {start}: the first MiB is the table's, so choose a \
                 later multiple of 1 MiB"
            )),
            _ => Ok(()),
        }
    }
}

fn whole_units(bytes: u64) -> u64 {
    bytes - bytes % ALIGNMENT
}

/// The ranges up to `end` that neither the table nor a slice takes.
fn free(slices: &[Slice], end: u64) -> impl Iterator<Item = Extent> {
    let starts = [ALIGNMENT].into_iter().chain(slices.iter().map(|slice| slice.extent().end().0));
    let ends = slices.iter().map(move |slice| slice.start.min(end)).chain([end]);
    starts.zip(ends).map(|(start, end)| Extent::new(Address(start), end.saturating_sub(start)))
}

/// The free bytes from `start` on, or without a start those of the largest free range.
fn room(slices: &[Slice], end: u64, start: Option<u64>) -> u64 {
    let usable = |range: Extent| match start {
        Some(start) if start < range.start.0 => 0,
        Some(start) => range.end().0.saturating_sub(start),
        None => range.length,
    };
    free(slices, end).map(usable).max().unwrap_or(0)
}
