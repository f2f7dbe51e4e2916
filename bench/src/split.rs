//! fio's lists of the form `VALUE/SHARE:VALUE/SHARE`.

/// Each entry's value, and its share if it has one.
pub(crate) fn entries(text: &str, most: usize) -> Result<Vec<(&str, Option<&str>)>, String> {
    let entries = text.split_terminator(':').take(most + 1).map(|entry| {
        let (value, share) = entry.split_once('/').unwrap_or((entry, ""));
        (value.trim(), Some(share.trim()).filter(|share| !share.is_empty()))
    });
    let entries: Vec<_> = entries.collect();
    if entries.is_empty() || entries.len() > most {
        return Err(format!("expected 1 to {most} entries with colons between them"));
    }
    Ok(entries)
}

pub(crate) fn percent(text: &str) -> Result<u64, String> {
    let number = text.strip_suffix('%').unwrap_or(text).trim_end().parse().ok();
    number.filter(|&n| n <= 100).ok_or_else(|| format!("{text:?} is not a whole percentage"))
}

/// As in fio, those that are blank or zero share evenly what the others leave.
pub(crate) fn percentages(entries: &[(&str, Option<&str>)]) -> Result<Vec<u64>, String> {
    let given = entries.iter().map(|(_, share)| share.map_or(Ok(0), percent));
    let given = given.collect::<Result<Vec<_>, _>>()?;
    let (sum, blanks) = (given.iter().sum::<u64>(), given.iter().filter(|&&n| n == 0).count());
    let left =
        100_u64.checked_sub(sum).ok_or(format!("the percentages add up to {sum}, over 100"))?;
    Ok(given.into_iter().map(|n| if n == 0 { left / blanks as u64 } else { n }).collect())
}
