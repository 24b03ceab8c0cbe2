//! The page's files, which are part of the binary.

pub const PAGE: &str = include_str!("../../../assets/page/index.html");

macro_rules! assets {
    ($($name:literal),+) => {
        [$((concat!("/", $name), include_str!(concat!("../../../assets/page/", $name)))),+]
    };
}

/// Route and text. They say nothing about the run, so they need no token.
pub const ASSETS: &[(&str, &str)] = &assets! {
    "address.js", "api.js", "page.js", "edit/alert-form.js", "edit/camera-form.js",
    "editor.js", "edit/shapes.js", "edit/sheet.js", "edit/table.js", "events.js",
    "live/camera.js", "live/counts.js", "live/live.js", "live/pictures.js", "live/recent.js",
    "page.css", "reports/chart.js", "reports/counts.js", "reports/map.js", "reports/reports.js",
    "review/review.js", "review/thumbnail.js", "review/viewer.js", "time.js", "ui.js",
    "vendor/hooks.js", "vendor/htm.js", "vendor/preact.js"
};
