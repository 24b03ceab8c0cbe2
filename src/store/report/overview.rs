//! What pictures show of a source: where its objects spent their time, and some of their paths.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::{ControlFlow, Range};
use std::path::Path;
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::afterwards::suits;
use super::listing::describe;
use super::options::{ReportOptions, Table};
use super::parts::Connections;
use super::scan::{Batch, Detail, Followed, Paths, SourcePaths};
use super::stills::{Still, Stills};
use super::stores::Stores;
use crate::analytics::{Doubts, Journey, Outcome, Rules};
use crate::base::coverage::Spans;
use crate::base::error::Result;
use crate::base::followed::Certainty;
use crate::config::{LineConfig, ZoneConfig};
use crate::store::objects::{self, Jpeg};

/// The cells of the heat map, across and down.
pub const HEAT_GRID: [usize; 2] = [256, 160];
/// Of more objects than this, hours that are spread over the whole time stand for the rest.
const MOST_OBJECTS: usize = 50_000;
const GOLDEN_RATIO: f64 = 0.618_033_988_75;
/// More paths than this would hide the picture.
const TRAILS: usize = 400;
const SPOTS: usize = 24;

/// One source's.
#[derive(Debug, Clone)]
pub struct Overview {
    pub source: String,
    pub lines: Vec<LineConfig>,
    pub zones: Vec<ZoneConfig>,
    /// The tables by period that its rules give.
    pub tables: Vec<Table>,
    pub zone: TimeZone,
    pub within: Range<i64>,
    pub watched: Spans,
    /// A JPEG of the empty scene.
    pub scene: Option<Vec<u8>>,
    /// The frame's width and height, unless there is no object.
    pub frame: Option<[u32; 2]>,
    /// How many objects were looked at, and whether those are all.
    pub objects: u64,
    pub is_whole: bool,
    /// Row by row, the seconds for which objects had their feet in each cell.
    pub heat: Vec<f32>,
    /// A random sample.
    pub trails: Vec<Trail>,
    pub stills: Vec<Still>,
    /// A random sample of what was counted, in order of time.
    pub spots: Vec<Spot>,
}

/// Where an object's feet went, in fractions of the frame.
pub type Trail = Vec<[f32; 2]>;

/// One object at the lines and zones, for somebody to check.
#[derive(Debug, Clone)]
pub struct Spot {
    pub object: i64,
    pub label: Arc<str>,
    /// The lines and zones that it met.
    pub met: Vec<String>,
    /// When it met the first, and its box then.
    pub time_ms: i64,
    pub bbox: [f32; 4],
    /// The recording in which it begins, and how far into that.
    pub place: Option<(String, i64)>,
    pub trail: Trail,
    pub thumbnail: Option<Vec<u8>>,
    store: usize,
}

#[derive(Default)]
struct Gathered {
    frame: Option<[u32; 2]>,
    objects: u64,
    heat: Vec<f32>,
    trails: Sample<Trail, TRAILS>,
    spots: Sample<Spot, SPOTS>,
    stills: Stills,
    doubts: Doubts,
}

/// One for each source that has paths, unless it `needs_paths`: then it refuses stores without.
fn all(
    stores: &[impl AsRef<Path>],
    options: &ReportOptions,
    needs_paths: bool,
) -> Result<Vec<Overview>> {
    let stores = Stores::open(stores, options)?;
    let paths = if needs_paths { Paths::required(&stores) } else { Paths::new(&stores) }?;
    let needs_blur = options.needs_blur || options.rules.as_ref().is_some_and(Rules::blurs);
    paths.sources.iter().map(|source| overview(&paths, source, needs_blur)).collect()
}

/// One for each source. Stores that have no paths are refused.
pub fn overviews(stores: &[impl AsRef<Path>], options: &ReportOptions) -> Result<Vec<Overview>> {
    all(stores, options, true)
}

impl Overview {
    /// One for each source that has paths.
    pub fn of_any(stores: &[impl AsRef<Path>], options: &ReportOptions) -> Result<Vec<Self>> {
        all(stores, options, false)
    }
}

fn overview(paths: &Paths, source: &SourcePaths, needs_blur: bool) -> Result<Overview> {
    let shown =
        |jpeg: Option<Jpeg>| jpeg.filter(|it| it.is_blurred || !needs_blur).map(|it| it.bytes);
    let (SourcePaths { name, hindsight, .. }, within) = (source, &paths.within);
    let (mut stores, mut count, mut scene) = (paths.connections(), 0, None);
    for store in source.parts.stores() {
        count += stores.ask(store, |store| objects::count(store, name, within))? as usize;
        scene = stores
            .ask(store, |store| objects::scene(store, name, within.start.midpoint(within.end)))?
            .or(scene);
    }
    // Steps of the golden ratio spread evenly, and do not keep to one time of day.
    let share = MOST_OBJECTS as f64 / count as f64;
    let batches = (0..).zip(paths.batches(source));
    let batches = batches.filter(|&(place, _)| (f64::from(place) * GOLDEN_RATIO).fract() < share);
    let batches = Vec::from_iter(batches.map(|(_, batch)| batch));
    let (mut all, mut watched_ms) = (Gathered::default(), 0);
    all.heat.resize(HEAT_GRID[0] * HEAT_GRID[1], 0.0);
    let read = |batch: &Batch, stores: &mut Connections| {
        let (mut own, objects) = (Gathered::default(), batch.follow(Detail::Footage, stores)?);
        objects.filter(|it| it.outcome.is_in(within)).for_each(|it| own.add(batch, &it, within));
        Ok(own)
    };
    paths.scan(&batches, read, |Batch { begun, .. }, more| {
        watched_ms +=
            hindsight.watched.overlap(begun.start.max(within.start)..begun.end.min(within.end));
        all.append(more);
        ControlFlow::Continue(())
    })?;
    paths.warn(source, &all.doubts, share >= 1.0);
    let mut spots = Vec::from_iter(all.spots.0.into_values());
    spots.sort_by_key(|spot| spot.time_ms);
    for spot in &mut spots {
        spot.thumbnail =
            shown(stores.ask(spot.store, |store| objects::thumbnail(store, spot.object))?);
    }
    let tables = [Table::Counts, Table::Movements, Table::Stays, Table::Speeds];
    Ok(Overview {
        source: name.clone(),
        lines: hindsight.rules.lines.clone(),
        zones: hindsight.rules.zones.clone(),
        tables: tables.into_iter().filter(|&table| suits(table, hindsight)).collect(),
        zone: paths.zone.clone(),
        within: within.clone(),
        watched: hindsight.watched.clone(),
        scene: shown(scene),
        frame: all.frame,
        objects: all.objects,
        is_whole: share >= 1.0,
        heat: all.heat,
        trails: all.trails.0.into_values().collect(),
        stills: all.stills.finish(watched_ms),
        spots,
    })
}

impl Gathered {
    fn add(&mut self, batch: &Batch, followed: &Followed, within: &Range<i64>) {
        let Followed { journey: Journey { object, seen, .. }, outcome, store } = followed;
        let Outcome { meetings, .. } = outcome;
        self.doubts.add(outcome, within);
        if object.certainty < Certainty::MayCross {
            return;
        }
        let there = seen.start.max(within.start)..seen.end.min(within.end);
        (self.frame, self.objects) = (Some(object.frame), self.objects + 1);
        self.stills.add(object, there.end - there.start);
        self.heat.resize(HEAT_GRID[0] * HEAT_GRID[1], 0.0);
        for pair in object.path.windows(2) {
            let [from, to] = [pair[0].time_ms.max(there.start), pair[1].time_ms.min(there.end)];
            if from < to {
                self.warm(
                    [from, to].map(|ms| foot(pair[0].towards(&pair[1], ms))),
                    (to - from) as f32 / 1e3,
                );
            }
        }
        let trail = || object.path.iter().map(|point| foot(point.bbox)).collect();
        let lot = (object.number, seen.start);
        self.trails.offer(lot, trail);
        if let Some(first) = meetings.iter().find(|it| within.contains(&it.from_ms)) {
            self.spots.offer(lot, || Spot {
                object: object.number,
                label: object.label.clone(),
                met: meetings
                    .iter()
                    .map(|it| describe(&batch.source.hindsight.rules, it))
                    .collect(),
                time_ms: first.from_ms,
                bbox: object.box_at(first.from_ms).unwrap_or_default(),
                place: object.place.clone(),
                trail: trail(),
                thumbnail: None,
                store: *store,
            });
        }
    }

    /// Spreads `seconds` evenly along a straight way.
    fn warm(&mut self, way: [[f32; 2]; 2], seconds: f32) {
        let [from, to] = way.map(|point| [0, 1].map(|axis| point[axis] * HEAT_GRID[axis] as f32));
        let steps = (to[0] - from[0]).abs().max((to[1] - from[1]).abs()) as usize + 1;
        for share in (0..steps).map(|step| (step as f32 + 0.5) / steps as f32) {
            let [x, y] = [0, 1]
                .map(|i| ((from[i] + share * (to[i] - from[i])) as usize).min(HEAT_GRID[i] - 1));
            self.heat[y * HEAT_GRID[0] + x] += seconds / steps as f32;
        }
    }

    fn append(&mut self, more: Self) {
        (self.frame, self.objects) = (more.frame.or(self.frame), self.objects + more.objects);
        self.heat.iter_mut().zip(more.heat).for_each(|(sum, seconds)| *sum += seconds);
        self.trails.append(more.trails);
        self.spots.append(more.spots);
        self.stills.append(more.stills);
        self.doubts.join(more.doubts);
    }
}

fn foot([x1, _, x2, y2]: [f32; 4]) -> [f32; 2] {
    [(x1 + x2) / 2.0, y2].map(|place| place.clamp(0.0, 1.0))
}

/// The `N` whose lots have the lowest hashes: at random, and yet the same each time.
struct Sample<T, const N: usize>(BTreeMap<u64, T>);

impl<T, const N: usize> Default for Sample<T, N> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T, const N: usize> Sample<T, N> {
    fn offer(&mut self, lot: impl Hash, make: impl FnOnce() -> T) {
        let mut hasher = DefaultHasher::new();
        lot.hash(&mut hasher);
        self.keep(hasher.finish(), make);
    }

    fn append(&mut self, other: Self) {
        other.0.into_iter().for_each(|(hash, item)| self.keep(hash, || item));
    }

    fn keep(&mut self, hash: u64, make: impl FnOnce() -> T) {
        if self.0.len() < N || self.0.last_key_value().is_some_and(|(&highest, _)| hash < highest) {
            self.0.insert(hash, make());
        }
        if self.0.len() > N {
            self.0.pop_last();
        }
    }
}
