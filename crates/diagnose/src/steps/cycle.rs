//! Finds the cycle in a sequence of tokens, which is a loop's step.

use std::cmp::Reverse;

/// The shortest cycle that has this share of the kinds of work is the step. A layer has less, and
/// what a step lacks is its logging or its checkpoint.
const WHOLE: f64 = 0.9;

/// Start-up can hold most of the calls, as when kernels are tuned, and so can a last evaluation. So
/// this tries parts of the run too, and takes the cycle whose usual turns fill the most time.
pub fn longest(times: &[f64], tokens: &[usize]) -> Vec<f64> {
    let all = tokens.len();
    let parts = [
        0..all,
        0..all / 2,
        all - all / 3..all,
        all - all / 10..all,
        all - all / 40..all,
        all - all / 200..all,
    ];
    let mut best = (0.0, Vec::new());
    for part in parts {
        let bounds = Vec::from_iter(
            cycle(&tokens[part.clone()])
                .into_iter()
                .map(|index| times[part.start + index]),
        );
        let turns = bounds.windows(2).map(|turn| ((turn[1] - turn[0]) * 1e3) as usize);
        let time = turns.len() as f64 * median(turns) as f64;
        // A part of the best cycle can have slower turns, as when the host is no longer ahead.
        if time > 1.25 * best.0 && !is_part_of(&bounds, &best.1) {
            best = (time, bounds);
        }
    }
    best.1
}

/// Whether `whole` has about as many bounds as `part`, over the same time.
pub fn is_part_of(part: &[f64], whole: &[f64]) -> bool {
    let [first, .., last] = part else { return false };
    let within = whole.iter().filter(|time| (first..=last).contains(time)).count();
    within.abs_diff(part.len()) <= 1 + part.len() / 10
}

/// The index at which each turn of the cycle begins.
fn cycle(tokens: &[usize]) -> Vec<usize> {
    let mut places = vec![Vec::new(); tokens.iter().max().map_or(0, |last| last + 1)];
    tokens.iter().enumerate().for_each(|(index, &token)| places[token].push(index));
    // Start-up is over by the middle, and the end has work of its own.
    let is_in = |own: &[usize], quarter| {
        own.iter().any(|index| 4 * index / tokens.len() == quarter)
    };
    let mut recurs = Vec::from_iter(
        places.iter().map(|own| own.len() > 2 && is_in(own, 2) && is_in(own, 3)),
    );
    // A kernel for some rare shape comes at random.
    let usual = median(
        places
            .iter()
            .zip(&recurs)
            .filter(|(_, recurs)| **recurs)
            .map(|(own, _)| own.len()),
    );
    for (own, recurs) in places.iter().zip(&mut recurs) {
        *recurs &= own.len() >= usual
            || is_regular(
                &own[own.partition_point(|&index| 4 * index < tokens.len())..],
            );
    }
    let mut candidates = Vec::from_iter(
        places
            .iter()
            .zip(&recurs)
            .filter(|(_, recurs)| **recurs)
            .map(|(own, _)| &own[..]),
    );
    let kinds = candidates.len() as f64;
    let mut firsts = Vec::from_iter(candidates.iter().map(|own| own[0]));
    firsts.sort_unstable();
    let begun = firsts.get(firsts.len() / 2).copied().unwrap_or(0);
    let steady =
        |own: &'_ [usize]| own.len() - own.partition_point(|&index| index < begun);
    candidates.sort_by_key(|own| Reverse(steady(own)));

    let mut last_seen = vec![usize::MAX; places.len()];
    let mut turns_seen = 0;
    let mut share = |turn: &[usize]| {
        turns_seen += 1;
        let is_new = |&&token: &&usize| {
            recurs[token]
                && std::mem::replace(&mut last_seen[token], turns_seen) != turns_seen
        };
        tokens[turn[0]..turn[1]].iter().filter(is_new).count() as f64 / kinds
    };
    let mut best: Option<(f64, &[usize])> = None;
    for &own in &candidates {
        if best.is_some_and(|(best, _)| best >= WHOLE) {
            break;
        }
        let later = &own[own.len() - steady(own)..];
        let turns = later.len().saturating_sub(1) as f64;
        // A few turns can be alike by chance.
        let score = |share: f64| share - 1.0 / turns;
        let at_most = candidates
            .iter()
            .map(|other| (steady(other) as f64 / turns).min(1.0))
            .sum::<f64>()
            / kinds;
        if turns >= 2.0
            && best.is_none_or(|(best, _)| score(at_most) > best)
            && is_regular(later)
        {
            let score = score(later.windows(2).map(&mut share).sum::<f64>() / turns);
            best = best.filter(|(best, _)| *best >= score).or(Some((score, own)));
        }
    }
    let Some((score, own)) = best else { return Vec::new() };
    let shares = Vec::from_iter(own.windows(2).map(share));
    let is_turn = |share: &f64| *share > score.max(WHOLE / 2.0) * 0.6;
    let (first, last) =
        (shares.iter().position(is_turn), shares.iter().rposition(is_turn));
    first
        .zip(last)
        .map_or(Vec::new(), |(first, last)| rotated(tokens, &own[first..last + 2]))
}

/// Moves the bounds back over what leads up to both of the first two turns, so that a step begins
/// where the program's own does.
fn rotated(tokens: &[usize], bounds: &[usize]) -> Vec<usize> {
    let shortest = bounds.windows(2).map(|turn| turn[1] - turn[0]).min().unwrap_or(0);
    let is_shared =
        |&back: &usize| tokens[bounds[0] - back] == tokens[bounds[1] - back];
    let back = (1..shortest.min(bounds[0] + 1)).take_while(is_shared).count();
    bounds.iter().map(|bound| bound - back).collect()
}

fn median(all: impl Iterator<Item = usize>) -> usize {
    let mut all = Vec::from_iter(all);
    all.sort_unstable();
    all.get(all.len() / 2).copied().unwrap_or(0)
}

/// Whether most of the gaps between these places are about as long.
fn is_regular(places: &[usize]) -> bool {
    let gaps = || places.windows(2).map(|pair| pair[1] - pair[0]);
    let usual = median(gaps());
    3 * gaps().filter(|gap| 4 * gap.abs_diff(usual) <= usual).count()
        >= 2 * gaps().count()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The usual number of tokens in a turn that was found, and how many turns there are.
    fn found(tokens: &[usize]) -> (usize, usize) {
        let bounds = cycle(tokens);
        (
            median(bounds.windows(2).map(|turn| turn[1] - turn[0])),
            bounds.len().saturating_sub(1),
        )
    }

    #[test]
    fn a_step_is_found_among_layers_start_up_logging_and_rare_kernels() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (layers, steps) = (random.usize(2..24), random.usize(12..60));
            let forward = (10..random.usize(12..24)).cycle().take(layers * 12);
            let backward = (30..random.usize(32..50)).cycle().take(layers * 20);
            let step = Vec::from_iter(
                (0..4).chain(forward).chain(4..8).chain(backward).chain(8..10),
            );
            let mut tokens = Vec::from_iter(
                (0..random.usize(..800)).map(|_| [0, 100, 101][random.usize(..3)]),
            );
            let (logs, rare) = (random.bool(), random.usize(..6));
            for number in 0..steps {
                tokens.extend(&step);
                tokens.extend((logs && number % 5 == 0).then_some(102));
                tokens.extend((110..110 + rare).filter(|_| random.usize(..4) == 0));
            }
            tokens.extend([103; 40]);
            let (length, turns) = found(&tokens);
            assert!(
                (step.len()..step.len() + 6).contains(&length),
                "seed {seed}: {length} for {}",
                step.len()
            );
            assert!(
                (steps - 2..=steps).contains(&turns),
                "seed {seed}: {turns} of {steps}"
            );
        }
    }

    #[test]
    fn the_loop_is_what_fills_the_time_and_not_what_makes_the_most_calls() {
        let tokens = [[5, 6].repeat(1000), [0, 1, 2].repeat(40)].concat();
        let times =
            Vec::from_iter((0..2000).chain((1..=120).map(|index| 2000 + 1000 * index)));
        let bounds =
            longest(&Vec::from_iter(times.into_iter().map(f64::from)), &tokens);
        assert_eq!((bounds[1] - bounds[0], bounds.len()), (3000.0, 40));
    }

    #[test]
    fn a_step_begins_where_the_loop_does_and_no_step_is_made_up() {
        assert_eq!(
            cycle(&[[7, 8].as_slice(), &[0, 1, 1, 1, 2].repeat(4)].concat()),
            [2, 7, 12, 17]
        );
        assert_eq!(found(&[0; 100]), (1, 99));
        assert_eq!(found(&Vec::from_iter(0..100)), (0, 0));
        assert_eq!(found(&[]), (0, 0));
    }
}
