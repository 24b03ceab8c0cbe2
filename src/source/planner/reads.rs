//! Every local file that a source reads, so that no output is written over one.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use wildmatch::WildMatch;

use crate::base::error::Result;
use crate::source::address::remote::decode;
use crate::source::address::{Address, file_uri, local};
use crate::source::input::custom;

/// Where a playlist's tags and attributes have the name of a file, and what ends it.
const REFERENCES: [(&str, char); 5] = [
    ("URI=\"", '"'),
    ("media=\"", '"'),
    ("initialization=\"", '"'),
    ("sourceURL=\"", '"'),
    ("<BaseURL>", '<'),
];

/// `images` are those of a folder of them.
pub fn files(address: &Address, images: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = match address {
        Address::Images(folder) if folder.is_dir() => {
            return Ok([std::slice::from_ref(folder), images].concat());
        }
        Address::Videos(videos) => {
            return Ok([std::slice::from_ref(&videos.folder), &videos.files].concat());
        }
        Address::Custom(pipeline) => {
            custom::paths(pipeline)?.iter().flat_map(|path| matching(path)).collect()
        }
        // A stream's description, and a disc's image.
        Address::Network(remote) if matches!(remote.server.scheme(), "sdp" | "dvd") => {
            vec![decode(&remote.target).into()]
        }
        _ => Vec::from_iter(address.path().map(Path::to_owned)),
    };
    let mut seen = HashSet::new();
    let mut next = 0;
    while let Some(path) = files.get(next).cloned() {
        next += 1;
        let Some(real) = path.canonicalize().ok().filter(|real| real.is_file()) else { continue };
        // The name of the file that stands behind a descriptor, such as standard input.
        if path.starts_with("/dev") || path.starts_with("/proc") {
            files.push(real.clone());
        }
        if seen.insert(real) {
            files.extend(listed(&path));
        }
    }
    Ok(files)
}

/// What an HLS or DASH playlist names; nothing for any other file.
fn listed(playlist: &Path) -> Vec<PathBuf> {
    let read = |limit| {
        let bytes = local::head(playlist, limit);
        String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').trim_start().to_owned()
    };
    let head = read(4096);
    let is_hls = head.starts_with("#EXTM3U");
    let is_dash = head.starts_with('<') && head.contains("<MPD");
    if !is_hls && !is_dash {
        return Vec::new();
    }
    let text = read(u64::MAX);
    let lines = text.lines().map(str::trim).filter(|line| is_hls && !line.starts_with('#'));
    let quoted = REFERENCES.iter().flat_map(|&(start, end)| {
        text.split(start).skip(1).filter_map(move |rest| rest.split(end).next())
    });
    let resolve = |name: &str| {
        // DASH numbers its segments with such as `$Number$`.
        let pieces = name.split('$').enumerate();
        let pattern: String =
            pieces.map(|(at, piece)| if at % 2 == 0 { piece } else { "*" }).collect();
        let name = if is_hls { name } else { &pattern };
        let beside = |name: &str| playlist.with_file_name("").join(name);
        let path = file_uri(name).or_else(|| {
            let plain = decode(name.split('?').next()?);
            (!name.contains("://"))
                .then(|| if beside(name).exists() { beside(name) } else { beside(&plain) })
        });
        path.map_or(Vec::new(), |path| matching(&path))
    };
    lines.chain(quoted).filter(|name| !name.is_empty()).flat_map(resolve).collect()
}

/// `path` itself, or the files that it stands for if its name has `*`, `?` or such as `%05d`.
fn matching(path: &Path) -> Vec<PathBuf> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if path.exists() || !name.contains(['*', '?', '%']) {
        return vec![path.to_owned()];
    }
    let numbered = name.split_once('%').and_then(|(before, rest)| {
        let rest = rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        Some((before, rest.strip_prefix(['d', 'i', 'u'])?))
    });
    let pattern = WildMatch::new(&name);
    let fits = |other: &str| match numbered {
        Some((before, after)) => (other.strip_prefix(before))
            .and_then(|rest| rest.strip_suffix(after))
            .is_some_and(|number| number.trim_start().parse::<u64>().is_ok()),
        None => pattern.matches(other),
    };
    let entries = path.with_file_name(".").read_dir().into_iter().flatten().flatten();
    let names = entries.map(|entry| entry.file_name()).filter(|name| fits(&name.to_string_lossy()));
    names.map(|name| path.with_file_name(name)).collect()
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::os::fd::AsRawFd;

    use super::*;
    use crate::config::{MemoryMode, SourceConfig};
    use crate::source::planner::plans;

    #[test]
    fn files_are_found_however_a_source_reaches_them() {
        gst::init().unwrap();
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for name in ["low", "stills"] {
            std::fs::create_dir(root.join(name)).unwrap();
        }
        for (name, text) in [
            ("all.m3u8", "#EXTM3U\r\n#EXT-X-STREAM-INF:BANDWIDTH=1\r\nlow/v.m3u8\r\n"),
            (
                "low/v.m3u8",
                "#EXTM3U\n#EXT-X-MAP:URI=\"init.mp4\"\na%20b.ts?x\n../all.m3u8\nhttp://a.test/c.ts",
            ),
            ("v.mpd", "<MPD><SegmentTemplate media=\"part$Number%02d$.mp4\"/></MPD>"),
        ] {
            std::fs::write(root.join(name), text).unwrap();
        }
        for name in
            ["low/init.mp4", "low/a b.ts", "part01.mp4", "part02.mp4", "partly.mp4", "stills/1.jpg"]
        {
            std::fs::write(root.join(name), "x").unwrap();
        }
        let open = File::open(root.join("partly.mp4")).unwrap();
        let (hls, parts) = ("all.m3u8,low/a b.ts,low/init.mp4,low/v.m3u8", "part01.mp4,part02.mp4");
        for (uri, expected) in [
            ("file://ROOT/all.m3u8", hls),
            ("gst:uridecodebin uri=file://ROOT/all.m3u8", hls),
            ("ROOT", &format!(",low/a b.ts,low/init.mp4,{parts},partly.mp4")),
            ("ROOT/stills", "stills,stills/1.jpg"),
            ("sdp://ROOT/partly.mp4", "partly.mp4"),
            ("ROOT/v.mpd", &format!("{parts},partly.mp4,v.mpd")),
            ("gst:splitmuxsrc location=ROOT/part0?.*", parts),
            ("gst:multifilesrc location=ROOT/part%02d.mp4", parts),
            ("gst:filesrc location=\"ROOT/low/a b.ts\" ! tsdemux", "low/a b.ts"),
            (&format!("gst:fdsrc fd={}", open.as_raw_fd()), "partly.mp4"),
            (&format!("/dev/fd/{}", open.as_raw_fd()), "partly.mp4"),
        ] {
            let source = SourceConfig::new(uri.replace("ROOT", root.to_str().unwrap()));
            let found = &plans(&[source], MemoryMode::Auto).unwrap()[0].files;
            let name = |path: &PathBuf| {
                path.canonicalize().unwrap().strip_prefix(&root).unwrap().display().to_string()
            };
            let names: std::collections::BTreeSet<_> = found.iter().map(name).collect();
            assert_eq!(Vec::from_iter(names).join(","), expected, "{uri}");
        }
    }
}
