//! The SMART / Health Information log.

use super::Data;

/// The log's size in bytes.
pub(crate) const HEALTH_SIZE: usize = 512;
/// The log counts data in thousands of 512 bytes.
const DATA_UNIT: u128 = 512_000;

/// By bit of the critical warning.
const WARNINGS: [&str; 6] = [
    "the spare capacity is below its threshold",
    "the temperature is out of range",
    "the reliability is degraded",
    "the medium is read-only",
    "the backup of the volatile memory has failed",
    "the persistent memory region is read-only",
];

/// A controller's account of its health and wear.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Health {
    /// The critical warning bits. [`warnings`](Self::warnings) puts them in words.
    pub critical_warning: u8,
    /// The composite temperature, in kelvins.
    pub temperature: u16,
    /// The spare capacity that is left, in percent.
    pub available_spare: u8,
    /// Below this percentage of spare capacity, it warns.
    pub spare_threshold: u8,
    /// How much of its rated life is used, in percent. It may pass 100.
    pub percentage_used: u8,
    /// Bytes that hosts have read, rounded up to 512,000.
    pub bytes_read: u128,
    /// Bytes that hosts have written, rounded up to 512,000.
    pub bytes_written: u128,
    /// Read commands completed.
    pub reads: u128,
    /// Write commands completed.
    pub writes: u128,
    /// How often it was powered on.
    pub power_cycles: u128,
    /// For how many hours.
    pub power_on_hours: u128,
    /// How often it lost power without an orderly shutdown.
    pub unsafe_shutdowns: u128,
    /// Unrecovered errors of data integrity.
    pub media_errors: u128,
    /// Entries ever made in its error log.
    pub logged_errors: u128,
}

impl Health {
    pub(crate) fn parse(data: &Data) -> Self {
        let counter = |offset| data.number(offset, 16);
        Self {
            critical_warning: data.u8(0),
            temperature: data.u16(1),
            available_spare: data.u8(3),
            spare_threshold: data.u8(4),
            percentage_used: data.u8(5),
            bytes_read: counter(32).saturating_mul(DATA_UNIT),
            bytes_written: counter(48).saturating_mul(DATA_UNIT),
            reads: counter(64),
            writes: counter(80),
            power_cycles: counter(112),
            power_on_hours: counter(128),
            unsafe_shutdowns: counter(144),
            media_errors: counter(160),
            logged_errors: counter(176),
        }
    }

    /// The critical warnings that stand.
    pub fn warnings(&self) -> impl Iterator<Item = &'static str> + use<> {
        let bits = self.critical_warning;
        WARNINGS.into_iter().enumerate().filter(move |(bit, _)| bits >> bit & 1 == 1).map(|w| w.1)
    }
}
