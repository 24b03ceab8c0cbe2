//! What lets a reader judge a source's figures: its pictures, its coverage, and a sample to check.

use std::path::Path;

use super::markup::{escape, heading, jpeg_url, percent};
use crate::base::clock;
use crate::base::error::Result;
use crate::sink::draw::Layer;
use crate::store::{Overview, Spot};

const QUALITY: u8 = 85;
/// The longest gaps are listed.
const LISTED_GAPS: usize = 8;

pub fn time(overview: &Overview, time_ms: i64) -> String {
    overview.zone.to_datetime(clock::timestamp(time_ms)).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

fn duration(ms: i64) -> String {
    match (ms + 500) / 1000 {
        seconds @ ..60 => format!("{seconds} s"),
        seconds @ ..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
    }
}

/// When the source was watched.
pub fn coverage(overview: &Overview) -> String {
    let Overview { within, watched, .. } = overview;
    let (whole, watched_ms) =
        ((within.end - within.start).max(1) as f64, watched.overlap(within.clone()));
    let facts = [
        ("From", time(overview, within.start)),
        ("To", time(overview, within.end)),
        ("Watched", duration(watched_ms)),
        ("Coverage", percent(watched_ms as f64 / whole)),
    ];
    let facts = facts.map(|(name, value)| format!("<div><dt>{name}</dt><dd>{value}</dd></div>"));
    let ends = [i64::MIN].into_iter().chain(watched.iter().map(|span| span.end));
    let gaps = ends.zip(watched.iter().map(|span| span.start).chain([i64::MAX]));
    let gaps = gaps.map(|(from, to)| from.max(within.start)..to.min(within.end));
    let mut gaps = Vec::from_iter(gaps.filter(|gap| gap.start.saturating_add(1000) <= gap.end));
    gaps.sort_by_key(|gap| gap.start - gap.end);
    let marks = gaps.iter().take(1000).map(|gap| {
        let [x, width] =
            [gap.start - within.start, gap.end - gap.start].map(|ms| ms as f64 / whole * 860.0);
        format!(r##"<rect x="{x:.1}" width="{:.1}" height="10" fill="#f0b27a"/>"##, width.max(0.5))
    });
    let marks = String::from_iter(marks);
    let more = gaps
        .len()
        .checked_sub(LISTED_GAPS + 1)
        .map(|more| format!("; and {} shorter times", more + 1));
    gaps.truncate(LISTED_GAPS);
    gaps.sort_by_key(|gap| gap.start);
    let listed = gaps
        .iter()
        .map(|gap| format!("{} from {}", duration(gap.end - gap.start), time(overview, gap.start)));
    let caption = match gaps.is_empty() {
        true => "Watched without a break.".to_owned(),
        false => format!(
            "Not watched for {}{}.",
            Vec::from_iter(listed).join("; "),
            more.unwrap_or_default()
        ),
    };
    format!(
        "<dl>{}</dl>\n<figure><svg viewBox=\"0 0 860 10\"><rect width=\"860\" height=\"10\" fill=\"#1f4e8c\"/>\
         {marks}</svg><figcaption>{caption}</figcaption></figure>\n",
        facts.concat()
    )
}

fn figure(overview: &Overview, layer: Layer, caption: &str) -> Result<String> {
    let url = jpeg_url(&overview.picture(layer, 1280, true)?.to_jpeg(QUALITY)?);
    Ok(format!(
        "<figure><img alt=\"{caption}\" src=\"{url}\"><figcaption>{caption}</figcaption></figure>\n"
    ))
}

pub fn paths(overview: &Overview) -> Result<String> {
    let (drawn, all) = (overview.trails.len(), overview.objects);
    let which = match overview.is_whole && drawn as u64 == all {
        true => format!("every object, {all} in all"),
        false => format!("{drawn} objects chosen at random"),
    };
    figure(
        overview,
        Layer::Paths,
        &format!("The lines and zones, and the paths of {which}. Each path ends in a dot."),
    )
}

pub fn heat(overview: &Overview) -> Result<String> {
    let sampled =
        if overview.is_whole { "" } else { " It is made from hours spread over the whole time." };
    let mut html =
        heading("Where the time was spent", "An object is where its feet or wheels are.");
    html += &figure(overview, Layer::Heat, &format!("Heat map.{sampled}"))?;
    for still in &overview.stills {
        html += &format!(
            "<p class=\"warning\">Marked in red: {}. It may be parked, or be no such object.</p>\n",
            escape(still).replace('`', "")
        );
    }
    Ok(html)
}

/// `number` tells the source's from the others'.
pub fn sample(overview: &Overview, number: usize) -> Result<String> {
    if overview.spots.is_empty() {
        return Ok(String::new());
    }
    let scene = overview.picture(Layer::None, 480, false)?;
    let (url, sides) =
        (jpeg_url(&scene.to_jpeg(QUALITY)?), [scene.size().width, scene.size().height]);
    let [width, height] = sides;
    let card = |Spot { object, label, met, time_ms, bbox, place, trail, thumbnail, .. }: &Spot| {
        let scaled = |place: f32, axis: usize| (place * sides[axis % 2] as f32).round();
        let points = trail.iter().step_by(trail.len().div_ceil(200)).chain(trail.last());
        let points =
            String::from_iter(points.map(|&[x, y]| format!("{},{} ", scaled(x, 0), scaled(y, 1))));
        let [x1, y1, x2, y2] = std::array::from_fn(|side| scaled(bbox[side], side));
        let thumbnail =
            thumbnail.iter().map(|jpeg| format!("<img alt=\"\" src=\"{}\">", jpeg_url(jpeg)));
        let place = place.iter().map(|(file, ms)| {
            let (name, seconds) = (Path::new(file).file_name().unwrap_or_default(), ms / 1000);
            format!("<br>{} from&nbsp;{}:{:02}", escape(name.display()), seconds / 60, seconds % 60)
        });
        format!(
            "<figure><div><svg viewBox=\"0 0 {width} {height}\" fill=\"none\"><use href=\"#scene{number}\"/>\
             <polyline points=\"{points}\" stroke=\"#eb288c\" stroke-width=\"5\" stroke-linejoin=\"round\"/>\
             <path d=\"M{x1} {y1}H{x2}V{y2}H{x1}z\" stroke=\"#eb288c\" stroke-width=\"3\"/></svg>{}</div>\
             <figcaption><span class=\"tick\"></span><b>{} {object}</b>: {}<br>{}{}</figcaption></figure>\n",
            String::from_iter(thumbnail),
            escape(label),
            escape(met[..met.len().min(6)].join(", ")),
            time(overview, *time_ms),
            String::from_iter(place),
        )
    };
    let note = "Counted objects, chosen at random. Find each in the video, and tick it if it is right. \
                The box is where it was at the time given.";
    Ok(format!(
        "{}<svg width=\"0\" height=\"0\" style=\"height:0\"><defs><image id=\"scene{number}\" width=\"{width}\" \
         height=\"{height}\" href=\"{url}\"/></defs></svg>\n<div class=\"spots\">\n{}</div>\n",
        heading("A sample to check", note),
        String::from_iter(overview.spots.iter().map(card)),
    ))
}
