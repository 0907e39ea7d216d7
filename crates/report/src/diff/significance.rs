//! The two tests that a change must pass. One counts samples as independent draws. The other
//! judges by how much a share wanders within each recording, since real loads come in bursts.

use std::f64::consts::{PI, SQRT_2};

use special::{Beta, Error};

/// A recording is cut into this many slices of time.
pub const SLICES: usize = 128;
const SLICES_IN_STEP: usize = 4;
const STEPS: usize = SLICES / SLICES_IN_STEP;
/// How many waves measure the wandering.
const DEGREES_OF_FREEDOM: usize = 12;
/// Steps miss bursts that outlast them, so they count only where they find far less than waves do.
const STEP_MARGIN: f64 = 3.0;
/// The mean of a squared standard normal, without its largest eighth.
const TRIMMED_MEAN_SQUARE: f64 = 0.569;

/// A sum of observations, which need not weigh the same.
#[derive(Debug, Default, Clone, Copy)]
pub struct Amount {
    pub weight: f64,
    /// The sum of their squares.
    squares: f64,
}

impl Amount {
    /// `unit` is what one observation weighs.
    pub fn new(weight: f64, unit: f64) -> Self {
        Self { weight, squares: weight * unit }
    }

    /// About how many observations it is the sum of.
    pub fn observations(self) -> f64 {
        self.unit().map_or(0.0, |unit| self.weight / unit)
    }

    fn unit(self) -> Option<f64> {
        (self.weight > 0.0 && self.squares > 0.0).then(|| self.squares / self.weight)
    }
}

impl std::ops::AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        (self.weight, self.squares) = (self.weight + other.weight, self.squares + other.squares);
    }
}

/// A part of one profile.
#[derive(Debug, Clone, Copy)]
pub struct Share {
    pub part: Amount,
    pub whole: Amount,
}

impl Share {
    pub fn ratio(self) -> f64 {
        (self.part.weight / self.whole.weight).clamp(0.0, 1.0)
    }

    pub fn rest(self) -> Amount {
        Amount {
            weight: self.whole.weight - self.part.weight,
            squares: self.whole.squares - self.part.squares,
        }
    }

    /// How many independent draws would measure it as well.
    fn draws(self) -> f64 {
        let [inside, outside] = [self.part, self.rest()]
            .map(|amount| amount.unit().or(self.whole.unit()).unwrap_or(1.0));
        self.whole.weight / (inside + self.ratio() * (outside - inside))
    }
}

fn deviance(seen: f64, expected: f64) -> f64 {
    if seen > 0.0 && expected > 0.0 { 2.0 * seen * (seen / expected).ln() } else { 0.0 }
}

/// The G statistic of two shares being the same.
pub fn evidence(shares: [Share; 2]) -> f64 {
    let counts = shares.map(|share| (share.ratio() * share.draws(), share.draws()));
    let pooled = (counts[0].0 + counts[1].0) / (counts[0].1 + counts[1].1);
    let of_side = |(hits, draws): (f64, f64)| {
        deviance(hits, pooled * draws) + deviance(draws - hits, (1.0 - pooled) * draws)
    };
    counts.into_iter().map(of_side).sum::<f64>().max(0.0)
}

/// The G statistic of two parts being the same in themselves, whatever their wholes.
pub fn evidence_by_itself(shares: [Share; 2]) -> f64 {
    let either = shares[0].part.unit().or(shares[1].part.unit()).unwrap_or(1.0);
    let exposures = shares.map(|share| 1.0 / share.part.unit().unwrap_or(either));
    let hits = [0, 1].map(|side| shares[side].part.weight * exposures[side]);
    let pooled = (hits[0] + hits[1]) / (exposures[0] + exposures[1]);
    (deviance(hits[0], pooled * exposures[0]) + deviance(hits[1], pooled * exposures[1])).max(0.0)
}

/// How likely chance is to give such a G statistic.
pub fn chance_of(evidence: f64) -> f64 {
    (evidence / 2.0).sqrt().compl_error()
}

/// Whether something is missing from most of a recording, as start-up is.
pub fn is_one_off(part: &[f64; SLICES], whole: &[f64; SLICES]) -> bool {
    let (first, last) = (
        part.iter().position(|&weight| weight > 0.0),
        part.iter().rposition(|&weight| weight > 0.0),
    );
    whole.iter().any(|&weight| weight > 0.0)
        && first.zip(last).is_none_or(|(first, last)| last - first < SLICES / 2)
}

/// Whether most of something came at one moment, as a single stall does.
pub fn is_one_burst(part: &[f64; SLICES]) -> bool {
    let most = part.windows(2).map(|pair| pair[0] + pair[1]).fold(0.0, f64::max);
    most > part.iter().sum::<f64>() * 2.0 / 3.0
}

/// A share without the first quarter of its recording. Not a number if there are no times.
pub fn late_share(part: &[f64; SLICES], whole: &[f64; SLICES]) -> f64 {
    part[SLICES / 4..].iter().sum::<f64>() / whole[SLICES / 4..].iter().sum::<f64>()
}

/// The variance of a share, from its course over time.
///
/// A program's own order is not noise. Slow waves take its phases for noise but are blind to its
/// loops, and steps between neighbours do the opposite, so the smaller estimate is the one to trust.
pub fn wandering(part: &[f64; SLICES], whole: &[f64; SLICES]) -> f64 {
    let total: f64 = whole.iter().sum();
    if total <= 0.0 {
        return 0.0;
    }
    let share = part.iter().sum::<f64>() / total;
    let excess: Vec<f64> =
        part.iter().zip(whole).map(|(part, whole)| (part - share * whole) / total).collect();

    let wave = |half_waves: usize| {
        let height = |slice: usize| {
            SQRT_2 * (PI * half_waves as f64 * (slice as f64 + 0.5) / SLICES as f64).sin()
        };
        excess.iter().enumerate().map(|(slice, excess)| excess * height(slice)).sum::<f64>().powi(2)
    };
    let by_waves = (2..2 + DEGREES_OF_FREEDOM).map(wave).sum::<f64>() / DEGREES_OF_FREEDOM as f64;

    let levels: Vec<f64> = excess.chunks(SLICES_IN_STEP).map(|step| step.iter().sum()).collect();
    let mut steps: Vec<f64> =
        levels.windows(2).map(|pair| (pair[1] - pair[0]).powi(2) / 2.0).collect();
    steps.sort_by(f64::total_cmp);
    steps.truncate(steps.len() - STEPS / 8);
    let by_steps =
        STEPS as f64 * steps.iter().sum::<f64>() / steps.len() as f64 / TRIMMED_MEAN_SQUARE;
    by_waves.min(STEP_MARGIN * by_steps)
}

/// Welch's test: how likely wandering is to give such a difference.
pub fn chance_by_wandering(difference: f64, [one, other]: [f64; 2]) -> f64 {
    if one + other < f64::EPSILON {
        return 0.0;
    }
    let freedom = DEGREES_OF_FREEDOM as f64 * (one + other).powi(2) / (one * one + other * other);
    // Both tails of Student's t.
    let (t_squared, half) = (difference * difference / (one + other), freedom / 2.0);
    (freedom / (freedom + t_squared)).inc_beta(half, 0.5, half.ln_beta(0.5))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tests_agree_with_statistical_tables() {
        let share = |hits, draws| Share {
            part: Amount::new(hits * 4.0, 4.0),
            whole: Amount::new(draws * 4.0, 4.0),
        };
        // 2 × (30 ln ¾ + 70 ln ⁷⁄₆ + 50 ln ⁵⁄₄ + 50 ln ⅚)
        assert!((evidence([share(30.0, 100.0), share(50.0, 100.0)]) - 8.4024).abs() < 1e-3);
        assert!((chance_of(3.841) - 0.05).abs() < 1e-4);
        assert!((chance_by_wandering(2.064, [0.5, 0.5]) - 0.05).abs() < 1e-4);
    }
}
