//! The spread of a rate that is sampled while a job runs.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Samples {
    pub(crate) count: u64,
    pub(crate) min: f64,
    pub(crate) max: f64,
    pub(crate) mean: f64,
    variance: f64,
    /// The sum of the squared distances from the mean, for Welford's method.
    squares: f64,
}

impl Samples {
    pub(crate) fn record(&mut self, value: f64) {
        self.min = if self.count == 0 { value } else { self.min.min(value) };
        (self.max, self.count) = (self.max.max(value), self.count + 1);
        let distance = value - self.mean;
        self.mean += distance / self.count as f64;
        self.squares += distance * (value - self.mean);
        self.variance = self.squares / (self.count - 1).max(1) as f64;
    }

    /// Adds a thread that ran at the same time, so that as in fio the rates add up.
    pub(crate) fn add(&mut self, other: &Self) {
        (self.min, self.max) = (self.min + other.min, self.max + other.max);
        (self.mean, self.variance) = (self.mean + other.mean, self.variance + other.variance);
        self.count += other.count;
    }

    pub(crate) fn deviation(&self) -> f64 {
        self.variance.sqrt()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_threads_samples_are_averaged_and_a_groups_threads_are_summed() {
        let mut one = Samples::default();
        [5.0, 2.0, 8.0].into_iter().for_each(|value| one.record(value));
        assert_eq!((one.count, one.min, one.max, one.mean, one.deviation()), (3, 2., 8., 5., 3.));
        let mut group = one;
        group.add(&one);
        assert_eq!((group.count, group.min, group.max, group.mean), (6, 4., 16., 10.));
    }
}
