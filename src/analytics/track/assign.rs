//! Picks the pairs of tracks and detections with the largest total gain.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// A possible pair, and how much better it is than leaving both alone.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Pair {
    pub track: usize,
    pub detection: usize,
    pub gain: f32,
}

impl Pair {
    /// The solver adds and compares whole numbers, which is exact.
    fn whole_gain(&self) -> i64 {
        ((self.gain * 1024.0) as i32).into()
    }
}

/// Where a chain of detections, each taking the next one's track, can lead.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum SearchStep {
    /// This detection goes without a track.
    Alone(usize),
    Track(usize),
}

/// The best subset of `pairs` in which no track or detection appears twice. Gains are positive.
///
/// This is the Hungarian method by shortest augmenting paths. Detections are added one by one, and
/// each search ends at the nearest free track, so it stays among neighbours however large the crowd.
pub fn assign(mut pairs: Vec<Pair>) -> Vec<Pair> {
    let tracks = pairs.iter().map(|pair| pair.track + 1).max().unwrap_or(0);
    let detections = pairs.iter().map(|pair| pair.detection + 1).max().unwrap_or(0);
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
    fn agrees_with_trying_every_subset() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let (tracks, detections, density) =
                (random.usize(..8), random.usize(..8), random.f32());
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
