//! The lines in which a writer tells what its store has acknowledged.
//!
//! Each line stands alone and has a checksum, so the last whole one is all that a check needs, and
//! neither a line that the power cut tore nor other text around the lines can mislead it.

use std::fmt;
use std::io::{self, BufRead, Read};

const PREFIX: &str = "barelog-acknowledged";
/// Longer than any of our lines. What is longer is read in pieces.
const LONGEST_LINE: u64 = 4096;
pub(super) const PARTITIONS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Acknowledgement {
    /// Decides every record of the run.
    pub(super) seed: u64,
    pub(super) working_set: u64,
    /// Differs after a restart of the machine.
    pub(super) boot: u64,
    /// For each partition, the offset below which all records are durable.
    pub(super) ends: [u64; PARTITIONS],
}

impl fmt::Display for Acknowledgement {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, working_set, boot, ends: [first, second, third] } = self;
        let numbers = format!("{seed} {working_set} {boot} {first} {second} {third}");
        write!(formatter, "{PREFIX} {numbers} {:08x}", crc32c::crc32c(numbers.as_bytes()))
    }
}

impl Acknowledgement {
    fn parse(line: &str) -> Option<Self> {
        let (numbers, checksum) = line.rsplit_once(PREFIX)?.1.trim().rsplit_once(' ')?;
        if checksum != format!("{:08x}", crc32c::crc32c(numbers.as_bytes())) {
            return None;
        }
        let numbers = numbers.split(' ').map(|number| number.parse().ok());
        let [seed, working_set, boot, ends @ ..]: [u64; 3 + PARTITIONS] =
            numbers.collect::<Option<Vec<_>>>()?.try_into().ok()?;
        Some(Self { seed, working_set, boot, ends })
    }

    /// The next whole one in the text, or `None` at its end.
    pub(super) fn read(text: &mut impl BufRead) -> io::Result<Option<Self>> {
        let mut line = Vec::new();
        while text.take(LONGEST_LINE).read_until(b'\n', &mut line)? > 0 {
            // Windows' shells save a program's output as UTF-16, which gives ASCII a zero each.
            line.retain(|&byte| byte != 0);
            if let Some(found) = Self::parse(&String::from_utf8_lossy(&line)) {
                return Ok(Some(found));
            }
            line.clear();
        }
        Ok(None)
    }

    /// The last whole one in the text.
    pub(super) fn read_last(mut text: impl BufRead) -> io::Result<Option<Self>> {
        std::iter::from_fn(|| Self::read(&mut text).transpose())
            .try_fold(None, |_, one| one.map(Some))
    }

    pub(super) fn records(&self) -> u64 {
        self.ends.iter().fold(0, |sum, &end| sum.saturating_add(end))
    }
}

/// A digest of the kernel's random number for this boot.
pub(super) fn this_boot() -> u64 {
    crc32c::crc32c(&std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_whole_line_counts_whatever_surrounds_it_and_wherever_the_next_is_torn() {
        let at =
            |end| Acknowledgement { seed: 7, working_set: 1 << 25, boot: 9, ends: [end, 2, 3] };
        let (whole, torn) =
            (format!("Welcome\r\n{}\r\n{}\r\n", at(1), at(10)), at(100).to_string());
        for length in 0..torn.len() {
            let text = format!("{whole}{}", &torn[..length]);
            assert_eq!(
                Acknowledgement::read_last(text.as_bytes()).unwrap(),
                Some(at(10)),
                "{text}"
            );
        }
        let changed = whole.clone() + &torn.replace("100", "900") + "\nConnection closed\n";
        let wide: Vec<u8> = changed.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for text in [changed.as_bytes(), &wide] {
            assert_eq!(Acknowledgement::read_last(text).unwrap(), Some(at(10)));
        }
        assert_eq!(Acknowledgement::read_last(&[b'x'; 10_000][..]).unwrap(), None);
    }
}
