//! What somebody who typed an unknown key or class probably meant.

/// Other words for a key or class, which no likeness of spelling would find.
const SYNONYMS: &[(&str, &[&str])] = &[
    ("conf", &["confidence", "threshold", "score", "min score", "conf thres"]),
    ("iou", &["nms", "iou thres"]),
    ("model", &["weights"]),
    ("save", &["output", "out", "record"]),
    ("serve", &["port", "http", "web"]),
    ("source", &["camera", "cameras", "input"]),
    ("uri", &["url", "path", "file", "address"]),
    ("url", &["uri", "broker", "host"]),
    ("path", &["file", "model", "weights"]),
    ("address", &["port", "host", "bind", "listen"]),
    ("username", &["user", "login"]),
    ("password", &["pass", "pw"]),
    ("points", &["polygon", "corners"]),
    ("from", &["start"]),
    ("to", &["end"]),
    ("person", &["people", "human", "humans", "pedestrian", "pedestrians", "man", "woman"]),
    ("bicycle", &["bike", "bikes"]),
    ("car", &["vehicle", "vehicles"]),
    ("motorcycle", &["motorbike"]),
    ("airplane", &["aeroplane", "plane"]),
    ("bus", &["buses"]),
    ("truck", &["lorry"]),
    ("couch", &["sofa"]),
    ("tv", &["tvmonitor", "television"]),
    ("cell phone", &["phone"]),
];

/// "; did you mean `NAME`?" for the one of `known` that `typed` most resembles, if any does.
pub(super) fn did_you_mean<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let plain = |word: &str| word.trim().to_lowercase().replace(['_', '-'], " ");
    let typed = plain(typed);
    let likeness = |name: &str| {
        let is_synonym =
            |(word, others): &(&str, &[&str])| *word == name && others.contains(&&*typed);
        match strsim::osa_distance(&typed, name) {
            0 => 2.0,
            _ if SYNONYMS.iter().any(is_synonym) => 1.0,
            1 if name.len() > 2 => 0.99,
            _ => strsim::jaro_winkler(&typed, name),
        }
    };
    let likely = known.into_iter().map(|name| (likeness(&plain(name)), name));
    let best = likely.filter(|(likeness, _)| *likeness > 0.84).min_by(|a, b| b.0.total_cmp(&a.0));
    best.map(|(_, name)| format!("; did you mean `{name}`?")).unwrap_or_default()
}
