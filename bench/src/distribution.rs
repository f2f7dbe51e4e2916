//! The values of `random_distribution`, and drawing blocks from them.

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rand_distr::{StandardNormal, Zipf};

use crate::direction::{Direction, by_direction};
use crate::split;
use crate::units::{self, Amount};

const MOST_ZONES: usize = 256;
const EXPECTED: &str = "expected random, zipf:THETA, pareto:POWER, normal:PERCENT, \
                        zoned:ACCESSES/PERCENT:... or zoned_abs:ACCESSES/SIZE:...";

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Distribution {
    #[default]
    Uniform,
    /// Some blocks are hotter than others. The centre is the hottest's place, from 0 to 1.
    Skewed { skew: Skew, centre: Option<f64> },
    /// Each zone's percentage of the I/Os, and its end. It begins where the one before it ends.
    Zoned(Vec<(u64, Amount)>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Skew {
    Zipf { theta: f64 },
    Pareto { power: f64 },
    Normal { percent: f64 },
}

impl Distribution {
    /// For reads and for writes, which differ only if they have zones of their own.
    pub(crate) fn parse(text: &str) -> Result<[Self; 2], String> {
        let (name, rest) = text.split_once([':', '=']).unwrap_or((text, ""));
        let both = match name.trim() {
            "random" if rest.is_empty() => Self::Uniform,
            name @ ("zoned" | "zoned_abs") => {
                let lists = by_direction(|list| Self::zoned(list, name == "zoned_abs"))(rest)?;
                return Ok(lists.map(Option::unwrap_or_default));
            }
            name => Self::skewed(name, rest)?,
        };
        Ok([both.clone(), both])
    }

    fn skewed(name: &str, numbers: &str) -> Result<Self, String> {
        let number = |text: &str| text.trim().parse::<f64>().unwrap_or(f64::NAN);
        let (value, centre) = match numbers.split_once(':') {
            Some((value, centre)) => (number(value), Some(number(centre))),
            None if numbers.is_empty() && name == "normal" => (0.0, None),
            None => (number(numbers), None),
        };
        let skew = match name {
            "zipf" if value > 0.0 && value <= 100.0 => Skew::Zipf { theta: value },
            "zipf" => return Err("expected a theta above 0 and up to 100, as in zipf:1.2".into()),
            "pareto" if value > 0.0 && value < 1.0 => Skew::Pareto { power: value },
            "pareto" => return Err("expected a power between 0 and 1, as in pareto:0.2".into()),
            "normal" if (0.0..100.0).contains(&value) => Skew::Normal { percent: value },
            "normal" => return Err("expected a percentage under 100, as in normal:10".into()),
            _ => return Err(EXPECTED.into()),
        };
        if centre.is_some_and(|centre| !(0.0..=1.0).contains(&centre)) {
            return Err("expected a centre from 0 to 1, as in zipf:1.2:0.25".into());
        }
        Ok(Self::Skewed { skew, centre })
    }

    fn zoned(list: &str, in_bytes: bool) -> Result<Self, String> {
        let entries = split::entries(list, MOST_ZONES)?;
        let accesses = entries.iter().map(|(accesses, _)| split::percent(accesses));
        let accesses = accesses.collect::<Result<Vec<_>, _>>()?;
        if accesses.iter().sum::<u64>() != 100 {
            return Err("the zones' percentages of the accesses must add up to 100".into());
        }
        let (sizes, amount): (_, fn(u64) -> Amount) = if in_bytes {
            let sizes = entries.iter().map(|(_, size)| units::parse_size(size.unwrap_or("")));
            (sizes.collect::<Result<_, _>>()?, Amount::Bytes)
        } else {
            (split::percentages(&entries)?, Amount::Percent)
        };
        let ends = sizes.into_iter().scan(0_u64, |end, size| {
            *end = end.saturating_add(size);
            Some(amount(*end))
        });
        Ok(Self::Zoned(accesses.into_iter().zip(ends).collect()))
    }

    /// Says whether the zones lie within a working set of this size.
    pub(crate) fn check_within(&self, size: u64) -> Result<(), String> {
        match self {
            Self::Zoned(zones) if zones.iter().any(|(_, end)| end.of(size) > size) => Err(format!(
                "the zones of --random_distribution reach past the working set of {size} bytes; \
                 make them smaller, or raise --size"
            )),
            _ => Ok(()),
        }
    }
}

/// Draws numbers below a count.
pub(crate) struct Sampler {
    random: SmallRng,
    count: u64,
    kind: Kind,
}

enum Kind {
    /// For each percent of the draws, the first number of its zone and the count of them.
    Zones(Vec<(u64, u64)>),
    /// The number of rank r is `hottest + r * stride`, so hot blocks are scattered, as in fio.
    Ranks { ranks: Ranks, hottest: u64, stride: u64 },
}

enum Ranks {
    Zipf(Zipf<f64>),
    Pareto {
        exponent: f64,
    },
    /// fio's has a deviation of a twelfth of the count, and adds even noise of this width.
    Normal {
        noise: f64,
    },
}

impl Sampler {
    /// For `count` places that are `spacing` bytes apart. With one seed, reads and writes have the
    /// same hot places, and draw from them independently.
    pub(crate) fn new(
        distribution: &Distribution,
        count: u64,
        spacing: u64,
        seed: u64,
        direction: Direction,
    ) -> Self {
        let anywhere = SmallRng::seed_from_u64(seed).random::<f64>();
        let kind = match *distribution {
            Distribution::Uniform => Kind::Zones(vec![(0, count)]),
            Distribution::Zoned(ref zones) => {
                let (mut percentiles, mut start) = (Vec::new(), 0);
                for &(accesses, end) in zones {
                    let end = (end.of(count * spacing) / spacing).min(count);
                    let zone = (start.min(count - 1), (end - start).max(1));
                    percentiles.extend((0..accesses).map(|_| zone));
                    start = end;
                }
                Kind::Zones(percentiles)
            }
            Distribution::Skewed { skew, centre } => {
                let (ranks, usual_centre) = match skew {
                    Skew::Zipf { theta } => {
                        let zipf = Zipf::new(count as f64, theta).expect("both are positive");
                        (Ranks::Zipf(zipf), anywhere)
                    }
                    Skew::Pareto { power } => {
                        let exponent = power.ln() / (-power).ln_1p();
                        (Ranks::Pareto { exponent }, anywhere)
                    }
                    Skew::Normal { percent } => {
                        (Ranks::Normal { noise: (percent / 100.0).min(0.5) }, 0.5)
                    }
                };
                let hottest = (count as f64 * centre.unwrap_or(usual_centre)) as u64;
                Kind::Ranks { ranks, hottest, stride: stride(count) }
            }
        };
        Self { random: SmallRng::seed_from_u64(!seed ^ direction as u64), count, kind }
    }

    pub(crate) fn draw(&mut self) -> u64 {
        let (random, count) = (&mut self.random, self.count);
        match &self.kind {
            Kind::Zones(zones) => {
                let (first, length) = zones[random.random_range(..zones.len())];
                first + random.random_range(..length)
            }
            Kind::Ranks { ranks, hottest, stride } => {
                let rank = match ranks {
                    Ranks::Zipf(zipf) => random.sample(zipf) - 1.0,
                    Ranks::Pareto { exponent } => {
                        (count - 1) as f64 * random.random::<f64>().powf(*exponent)
                    }
                    Ranks::Normal { noise } => {
                        let normal = random.sample::<f64, _>(StandardNormal) / 12.0;
                        (count as f64 * (normal + noise * (random.random::<f64>() - 0.5))).round()
                    }
                };
                let number = i128::from(*hottest) + rank as i128 * i128::from(*stride);
                number.rem_euclid(count.into()) as u64
            }
        }
    }
}

/// A step that visits every number below `count`, and at the golden ratio spreads them best.
fn stride(count: u64) -> u64 {
    fn common_divisor(one: u64, other: u64) -> u64 {
        if other == 0 { one } else { common_divisor(other, one % other) }
    }
    let near = (count as f64 * 0.618_033_988_75) as u64;
    (near..=count + 1).find(|&step| common_divisor(step, count) == 1).unwrap_or(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_and_writes_may_have_zones_of_their_own() {
        let zoned = |zones: &[(u64, u64)]| {
            Distribution::Zoned(zones.iter().map(|&(n, end)| (n, Amount::Percent(end))).collect())
        };
        let expected = [zoned(&[(100, 30)]), zoned(&[(40, 10), (60, 100)])];
        assert_eq!(Distribution::parse("zoned:100/30,40/10:60/"), Ok(expected));
    }

    #[test]
    fn every_distribution_stays_within_the_smallest_and_the_largest_working_set() {
        let texts = ["zipf:1", "zipf:100:1", "pareto:1e-300", "pareto:0.999:0", "normal:99"];
        for text in texts.into_iter().chain(["zoned:50/1:25/99:25/", "zoned_abs:9/0:91/4k"]) {
            for count in [1, 2, 3, 1000, 1 << 41] {
                let [distribution, _] = Distribution::parse(text).unwrap();
                let mut sampler = Sampler::new(&distribution, count, 512, 1, Direction::Read);
                assert!((0..500).all(|_| sampler.draw() < count), "{text} of {count}");
            }
        }
    }
}
