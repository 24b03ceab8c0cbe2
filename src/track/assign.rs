//! Picks the pairs of tracks and detections with the largest total gain.

use pathfinding::prelude::{Matrix, kuhn_munkres};

/// A possible pair, and how much better it is than leaving both alone.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Pair {
    pub track: usize,
    pub detection: usize,
    pub gain: f32,
}

/// The best subset of `pairs` in which no track or detection appears twice. Gains are positive.
///
/// Objects compete only with their neighbours, so each connected group is solved by itself.
pub fn assign(mut pairs: Vec<Pair>) -> Vec<Pair> {
    let tracks = pairs.iter().map(|pair| pair.track + 1).max().unwrap_or(0);
    let detections = pairs.iter().map(|pair| pair.detection + 1).max().unwrap_or(0);
    let mut parents: Vec<usize> = (0..tracks + detections).collect();
    for pair in &pairs {
        let track = root(&mut parents, pair.track);
        let detection = root(&mut parents, tracks + pair.detection);
        parents[detection] = track;
    }
    let groups: Vec<usize> = (0..tracks).map(|track| root(&mut parents, track)).collect();
    pairs.sort_by_key(|pair| groups[pair.track]);
    let mut chosen = Vec::with_capacity(detections);
    for group in pairs.chunk_by(|a, b| groups[a.track] == groups[b.track]) {
        match group {
            [only] => chosen.push(*only),
            _ => chosen.extend(solve(group)),
        }
    }
    chosen
}

fn root(parents: &mut [usize], mut node: usize) -> usize {
    while parents[node] != node {
        parents[node] = parents[parents[node]];
        node = parents[node];
    }
    node
}

fn solve(group: &[Pair]) -> impl Iterator<Item = Pair> {
    let distinct = |key: fn(&Pair) -> usize| {
        let mut keys: Vec<usize> = group.iter().map(key).collect();
        keys.sort_unstable();
        keys.dedup();
        keys
    };
    let (rows, columns) = (distinct(|pair| pair.detection), distinct(|pair| pair.track));
    // The solver gives every row a column; a cell that is no pair has a gain of 0.
    let mut gains = Matrix::new(rows.len(), columns.len().max(rows.len()), 0);
    let cell = move |pair: &Pair| {
        let row = rows.partition_point(|&detection| detection < pair.detection);
        (row, columns.partition_point(|&track| track < pair.track))
    };
    for pair in group {
        gains[cell(pair)] = (pair.gain * 1024.0) as i64;
    }
    let (_, best) = kuhn_munkres(&gains);
    group.iter().copied().filter(move |pair| {
        let (row, column) = cell(pair);
        best[row] == column
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn best_total(pairs: &[Pair]) -> f32 {
        let Some((first, rest)) = pairs.split_first() else { return 0.0 };
        let free = |pair: &&Pair| pair.track != first.track && pair.detection != first.detection;
        let others: Vec<Pair> = rest.iter().filter(free).copied().collect();
        best_total(rest).max(first.gain + best_total(&others))
    }

    #[test]
    fn agrees_with_trying_every_subset() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let (tracks, detections, density) =
                (random.usize(..6), random.usize(..6), random.f32());
            let mut pairs = Vec::new();
            for cell in 0..tracks * detections {
                if random.f32() < density {
                    let gain = f32::from(random.u8(1..20));
                    pairs.push(Pair { track: cell % tracks, detection: cell / tracks, gain });
                }
            }
            let chosen = assign(pairs.clone());
            assert_eq!(chosen.iter().map(|pair| pair.gain).sum::<f32>(), best_total(&pairs));
            for (index, a) in chosen.iter().enumerate() {
                assert!(
                    chosen[..index]
                        .iter()
                        .all(|b| a.track != b.track && a.detection != b.detection)
                );
            }
        }
    }
}
