//! Picks the pairs of tracks and detections with the largest total gain.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use pathfinding::prelude::{Matrix, kuhn_munkres};

/// A group with more pairs than this is a crowd, whose matrix would be large and nearly empty.
const MAX_MATRIX_PAIRS: usize = 128;

/// A possible pair, and how much better it is than leaving both alone.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Pair {
    pub track: usize,
    pub detection: usize,
    pub gain: f32,
}

impl Pair {
    /// The solvers add and compare whole numbers, which is exact.
    fn whole_gain(&self) -> i64 {
        ((self.gain * 1024.0) as i32).into()
    }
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
    let (mut chosen, mut crowds) = (Vec::with_capacity(detections), Vec::new());
    for group in pairs.chunk_by(|a, b| groups[a.track] == groups[b.track]) {
        match group {
            [only] => chosen.push(*only),
            _ if group.len() > MAX_MATRIX_PAIRS => crowds.extend_from_slice(group),
            _ => chosen.extend(solve_matrix(group)),
        }
    }
    if !crowds.is_empty() {
        chosen.extend(solve_sparse(crowds, tracks, detections));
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

fn solve_matrix(group: &[Pair]) -> impl Iterator<Item = Pair> {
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
        gains[cell(pair)] = pair.whole_gain();
    }
    let (_, best) = kuhn_munkres(&gains);
    group.iter().copied().filter(move |pair| {
        let (row, column) = cell(pair);
        best[row] == column
    })
}

/// Where a chain of detections, each taking the next one's track, can lead.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum SearchStep {
    /// This detection goes without a track.
    Alone(usize),
    Track(usize),
}

/// The Hungarian method by shortest augmenting paths. Detections are added one by one, and each
/// search ends at the nearest free track, so it stays among neighbours however large the crowd.
fn solve_sparse(mut pairs: Vec<Pair>, tracks: usize, detections: usize) -> Vec<Pair> {
    pairs.sort_unstable_by_key(|pair| (pair.detection, pair.track));
    let mut offers: Vec<&[Pair]> = vec![&[]; detections];
    for own in pairs.chunk_by(|a, b| a.detection == b.detection) {
        offers[own[0].detection] = own;
    }
    let (mut chosen, mut held) = (vec![None::<Pair>; tracks], vec![None; detections]);
    // Prices keep the loss of every step but the first from being negative, as Dijkstra needs.
    let mut prices = vec![0; tracks];
    // The least loss at which this search reached each track, and by which pair.
    let mut routes = vec![None::<(i64, Pair)>; tracks];
    let (mut queue, mut reached) = (BinaryHeap::new(), Vec::new());
    for newcomer in 0..detections {
        let (mut displaced, mut total, mut vacancy) = (Some((0, newcomer)), 0, None);
        loop {
            if let Some((loss, detection)) = displaced.take() {
                queue.push(Reverse((loss, SearchStep::Alone(detection))));
                for pair in offers[detection] {
                    let loss = loss + prices[pair.track] - pair.whole_gain();
                    if routes[pair.track].is_none_or(|(least, _)| loss < least) {
                        routes[pair.track] = Some((loss, *pair));
                        reached.push(pair.track);
                        queue.push(Reverse((loss, SearchStep::Track(pair.track))));
                    }
                }
            }
            let Some(Reverse((loss, step))) = queue.pop() else { break };
            (total, vacancy) = match step {
                SearchStep::Alone(detection) => (loss, held[detection].take()),
                SearchStep::Track(track)
                    if routes[track].is_some_and(|(least, _)| least < loss) =>
                {
                    continue;
                }
                SearchStep::Track(track) => match chosen[track] {
                    None => (loss, Some(track)),
                    Some(old) => {
                        displaced = Some((loss + old.whole_gain() - prices[track], old.detection));
                        continue;
                    }
                },
            };
            break;
        }
        while let Some((_, pair)) = vacancy.and_then(|track| routes[track]) {
            chosen[pair.track] = Some(pair);
            vacancy = held[pair.detection].replace(pair.track);
        }
        for track in reached.drain(..) {
            prices[track] += routes[track].take().map_or(0, |(loss, _)| (total - loss).max(0));
        }
        queue.clear();
    }
    chosen.into_iter().flatten().collect()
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
    fn a_crowd_gains_as_much_as_its_matrix_would() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..200 {
            let (tracks, detections) = (random.usize(1..40), random.usize(1..40));
            let (density, most) = (random.f32().powi(2), random.u8(2..));
            let mut pairs = vec![Pair { track: 0, detection: 0, gain: 1.0 }];
            for cell in 1..tracks * detections {
                if random.f32() < density {
                    let gain = f32::from(random.u8(1..most));
                    pairs.push(Pair { track: cell % tracks, detection: cell / tracks, gain });
                }
            }
            let mut chosen = solve_sparse(pairs.clone(), tracks, detections);
            let best: i64 = solve_matrix(&pairs).map(|pair| pair.whole_gain()).sum();
            assert_eq!(chosen.iter().map(Pair::whole_gain).sum::<i64>(), best);
            chosen.sort_by_key(|pair| pair.detection);
            assert!(chosen.windows(2).all(|two| two[0].detection != two[1].detection));
        }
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
