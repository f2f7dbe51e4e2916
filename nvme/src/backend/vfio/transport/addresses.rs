//! Hands out I/O virtual addresses.

use std::collections::BTreeMap;
use std::ops::Range;

use super::GRANULE;

/// A mapping this long is aligned to this, so that an IOMMU can use one entry for a huge page.
pub(super) const HUGE_PAGE: u64 = 2 << 20;
/// Below this, bridges may route an address to another device and not to the IOMMU.
pub(super) const PREFERRED_START: u64 = 1 << 32;
/// Some cloud controllers drop the address bits from here up.
pub(super) const END: u64 = 1 << 48;

/// The free addresses, as the end of each run by its start.
#[derive(Debug, Default)]
pub(super) struct Addresses(BTreeMap<u64, u64>);

impl Addresses {
    /// All that is safe to use of the `ranges` that an IOMMU translates.
    pub(super) fn within(ranges: &[Range<u64>]) -> Self {
        let roomy = ranges.iter().any(|range| range.end >= 16 * PREFERRED_START);
        // Zero stays unmapped, so that a null pointer in a command faults.
        let start = if roomy { PREFERRED_START } else { HUGE_PAGE };
        let usable = ranges.iter().map(|range| (range.start.max(start), range.end.min(END)));
        Self(usable.filter(|(start, end)| start < end).collect())
    }

    pub(super) fn take(&mut self, length: u64) -> Option<u64> {
        let alignment = if length >= HUGE_PAGE { HUGE_PAGE } else { GRANULE as u64 };
        let (run, address) = self.0.iter().find_map(|(&start, &end)| {
            let address = start.next_multiple_of(alignment);
            (address.checked_add(length)? <= end).then_some((start..end, address))
        })?;
        self.0.remove(&run.start);
        let rest = [(run.start, address), (address + length, run.end)];
        self.0.extend(rest.into_iter().filter(|(start, end)| start < end));
        Some(address)
    }

    pub(super) fn give(&mut self, address: u64, length: u64) {
        let end = self.0.remove(&(address + length)).unwrap_or(address + length);
        match self.0.range_mut(..address).next_back() {
            Some((_, earlier_end)) if *earlier_end == address => *earlier_end = end,
            _ => drop(self.0.insert(address, end)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_avoid_reserved_ranges_and_each_other_and_all_come_back() {
        let ranges = [0..0x0ee0_0000, 0x0ef0_0000..0x2000_0000];
        let (mut free, mut random) = (Addresses::within(&ranges), fastrand::Rng::with_seed(1));
        let mut taken: Vec<Range<u64>> = Vec::new();
        for _ in 0..5000 {
            let length = random.u64(1..200) * GRANULE as u64;
            if let Some(start) = free.take(length) {
                let end = start + length;
                assert!(start > 0 && start % GRANULE as u64 == 0);
                assert!(ranges.iter().any(|range| range.start <= start && end <= range.end));
                assert!(taken.iter().all(|other| other.end <= start || end <= other.start));
                taken.push(start..end);
            } else {
                let range = taken.swap_remove(random.usize(..taken.len()));
                free.give(range.start, range.end - range.start);
            }
        }
        taken.into_iter().for_each(|range| free.give(range.start, range.end - range.start));
        assert_eq!(free.0, Addresses::within(&ranges).0);
    }

    #[test]
    fn addresses_fit_48_bits() {
        let mut free = Addresses::within(&[0..0xfee0_0000, 0xfef0_0000..u64::MAX]);
        assert_eq!(free.take(END - PREFERRED_START), Some(PREFERRED_START));
        assert_eq!(free.take(GRANULE as u64), None);
    }
}
