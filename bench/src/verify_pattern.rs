//! The values of `verify_pattern`: bytes that are repeated from the start of each block.

use std::fs::File;
use std::io::Read;

/// As in fio.
const LONGEST: usize = 512;
const EXPECTED: &str = "expected numbers such as 0xdeadbeef or -12, \"text\", 'a file's path' \
                        or %o for the block's offset, with nothing between them";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct VerifyPattern {
    bytes: Vec<u8>,
    /// Where in them the block's offset goes, as 8 bytes with the lowest first.
    offsets: Vec<usize>,
}

impl VerifyPattern {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let mut pattern = Self { bytes: Vec::new(), offsets: Vec::new() };
        let mut rest = text.trim();
        while !rest.is_empty() {
            rest = pattern.take_part(rest)?;
            if pattern.bytes.len() > LONGEST {
                return Err(format!("a pattern may have at most {LONGEST} bytes"));
            }
        }
        if pattern.bytes.is_empty() { Err(EXPECTED.into()) } else { Ok(pattern) }
    }

    /// Adds the part that the text begins with, and returns the rest.
    fn take_part<'a>(&mut self, text: &'a str) -> Result<&'a str, String> {
        let quoted = |quote| text.strip_prefix(quote)?.split_once(quote);
        if let Some(rest) = text.strip_prefix("%o") {
            self.offsets.push(self.bytes.len());
            self.bytes.extend([0; 8]);
            Ok(rest)
        } else if let Some((string, rest)) = quoted('"') {
            self.bytes.extend(string.as_bytes());
            Ok(rest)
        } else if let Some((path, rest)) = quoted('\'') {
            let room = (LONGEST - self.bytes.len()) as u64;
            File::open(path)
                .and_then(|file| file.take(room).read_to_end(&mut self.bytes))
                .map_err(|error| format!("cannot read the pattern from {path:?}: {error}"))?;
            Ok(rest)
        } else if is_hexadecimal(text) {
            let (digits, rest) = number(&text[2..], 0, |digit| digit.is_ascii_hexdigit())?;
            // These bytes come in the order in which they are written.
            let even = format!("{}{digits}", "0".repeat(digits.len() % 2));
            let byte = |at| u8::from_str_radix(&even[at..at + 2], 16).expect("they are digits");
            self.bytes.extend((0..even.len()).step_by(2).map(byte));
            Ok(rest)
        } else {
            let sign = usize::from(text.starts_with(['-', '+']));
            let (digits, rest) = number(text, sign, |digit| digit.is_ascii_digit())?;
            let value: i32 = digits
                .parse()
                .map_err(|_| format!("{digits:.40} needs over 32 bits; write it in hexadecimal"))?;
            let length = (4 - value.leading_zeros() as usize / 8).max(1);
            self.bytes.extend(&value.to_le_bytes()[..length]);
            Ok(rest)
        }
    }

    /// Fills the block that lies at `offset` in its target.
    pub(crate) fn fill(&self, block: &mut [u8], offset: u64) {
        let mut filled = self.bytes.len();
        block[..filled].copy_from_slice(&self.bytes);
        for &at in &self.offsets {
            block[at..at + 8].copy_from_slice(&offset.to_le_bytes());
        }
        while filled < block.len() {
            let more = filled.min(block.len() - filled);
            block.copy_within(..more, filled);
            filled += more;
        }
    }

    /// Whether a sector's bytes depend on where the block that wrote it began.
    pub(crate) fn depends_on_the_block(&self) -> bool {
        !self.offsets.is_empty() || !LONGEST.is_multiple_of(self.bytes.len())
    }
}

fn is_hexadecimal(text: &str) -> bool {
    text.starts_with("0x") || text.starts_with("0X")
}

/// Parts the text after a number's last digit. A `0x` begins the next number.
fn number(text: &str, sign: usize, is_digit: fn(char) -> bool) -> Result<(&str, &str), String> {
    let mut characters = text.char_indices().skip(sign);
    let end = characters.find(|&(at, digit)| !is_digit(digit) || is_hexadecimal(&text[at..]));
    let end = end.map_or(text.len(), |(at, _)| at);
    if end == sign { Err(EXPECTED.into()) } else { Ok(text.split_at(end)) }
}
