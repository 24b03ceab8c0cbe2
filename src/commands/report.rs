//! The command `report`: a table, pictures and a page, all of one question.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use crate::base::error::Result;
use crate::base::files;
use crate::sink::draw::Layer;
use crate::sink::{html_report, save_overviews};
use crate::store::{self, Report, ReportOptions, Table};

/// The files that [`save_report`] writes. Each field is the flag of that name; `-` is stdout.
#[derive(Debug, Clone, Default, clap::Args)]
#[command(about = None, long_about = None)]
#[non_exhaustive]
pub struct ReportFiles {
    /// Write CSV in place of the table; `-` is stdout.
    #[arg(long, value_name = "PATH")]
    pub csv: Option<PathBuf>,
    /// Draw where objects spent their time, over the camera's picture.
    #[arg(long, value_name = "PNG")]
    pub heatmap: Option<PathBuf>,
    /// Draw objects' paths over the camera's picture.
    #[arg(long, value_name = "PNG")]
    pub paths: Option<PathBuf>,
    /// Write one page with the pictures, all tables, charts and a sample to check.
    #[arg(long, value_name = "PATH")]
    pub html: Option<PathBuf>,
}

impl ReportFiles {
    fn all(&self) -> impl Iterator<Item = &Path> {
        [&self.csv, &self.heatmap, &self.paths, &self.html]
            .into_iter()
            .flatten()
            .map(PathBuf::as_path)
    }
}

/// Writes `files` of the [`report`](fn@crate::report) of `stores`.
pub fn save_report(
    stores: &[impl AsRef<Path>],
    options: &ReportOptions,
    files: &ReportFiles,
) -> Result<()> {
    options.inputs(stores).spare(files.all())?;
    if files.all().next().is_none() {
        return Ok(());
    }
    let is_watched = is_watched(stores, options)?;
    if let Some(path) = &files.csv {
        table(stores, options, is_watched)?.save_csv(path)?;
    }
    if files.heatmap.is_some() || files.paths.is_some() {
        let overviews = store::overviews(stores, options)?;
        for (layer, path) in [(Layer::Heat, &files.heatmap), (Layer::Paths, &files.paths)] {
            path.iter().try_for_each(|path| save_overviews(&overviews, layer, path))?;
        }
        if is_watched && overviews.iter().all(|overview| overview.objects == 0) {
            log::warn!("there is no object to draw in this time");
        }
        for (source, still) in
            overviews.iter().flat_map(|it| it.stills.iter().map(|still| (&it.source, still)))
        {
            let area = still.area_to_ignore();
            log::warn!("{source}: {still}; if it is none, add an [[ignore]] with points = {area}");
        }
    }
    if let Some(path) = &files.html {
        let page = html_report(stores, options)?;
        files::write_output(path, |target| target.write_all(page.as_bytes()))?;
    }
    Ok(())
}

/// Writes `files`. It prints the table if there are none, or a comparison that none of them has.
pub fn report(stores: &[PathBuf], options: &ReportOptions, files: &ReportFiles) -> Result<()> {
    save_report(stores, options, files)?;
    let is_due = options.against.is_some() && files.csv.is_none() && files.html.is_none();
    if files.all().next().is_some() && !is_due {
        return Ok(());
    }
    let table = table(stores, options, is_watched(stores, options)?)?;
    files::write_output(Path::new("-"), |target| table.write_table(target))
}

/// Whether anything was in the time that is asked for. If not, it says when something was.
fn is_watched(stores: &[impl AsRef<Path>], options: &ReportOptions) -> Result<bool> {
    Ok(store::unwatched(stores, options)?.map(|notice| options.warnings.say(notice)).is_none())
}

fn table(stores: &[impl AsRef<Path>], options: &ReportOptions, is_watched: bool) -> Result<Report> {
    let (report, mut is_empty) = (store::report(stores, options)?, true);
    report.each_row(|_| {
        is_empty = false;
        ControlFlow::Break(())
    })?;
    match options.table {
        _ if !(is_empty && is_watched) => {}
        Table::Counts if options.rules.is_none() => log::warn!(
            "no source was watched with a line or a zone in this time; --line or --config counts \
             from the stored paths"
        ),
        _ => log::warn!("the table has no rows for this time"),
    }
    Ok(report)
}
