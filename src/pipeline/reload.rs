//! Gives a run a changed config: a program's own, its file read again, or one with an edit.

use std::sync::{Arc, Mutex};

use super::Pipeline;
use super::control::{Control, Sources};
use crate::analytics;
use crate::base::error::{Context, Error, Result};
use crate::base::geometry::Resize;
use crate::base::sync::lock;
use crate::config::Config;
use crate::config::edit::{ConfigFile, Edit, TableKind};
use crate::model::{Chain, InputSource, ModelSpec, Yields, check_classes};
use crate::service::{Controller, Saved};

/// Lays what the command line says over a config from the file.
pub(super) type Overrides = Box<dyn Fn(Config) -> Result<Config> + Send>;

/// Reads a run's config file again. Unlike a [`Control`], it does not keep the run open.
pub struct Reloader(Arc<Mutex<Sources>>);

impl Pipeline {
    /// A handle that applies the file from which the config was [loaded](Config::load), as it is
    /// then. `overrides` repeats whatever was changed after loading, as flags do.
    pub fn reloader(
        &self,
        overrides: impl Fn(Config) -> Result<Config> + Send + 'static,
    ) -> Reloader {
        let sources = self.control().into_sources();
        lock(&sources).overrides = Box::new(overrides);
        Reloader(sources)
    }
}

impl Reloader {
    /// Reads the file, and does what [`Control::apply`] does.
    pub fn reload(&self) -> Result<()> {
        let mut sources = lock(&self.0);
        let path = sources.config.origin.clone();
        let path = path.ok_or_else(|| Error::usage("the config came from no file"))?;
        let config = (sources.overrides)(Config::load(&path)?)?;
        // Such as a file that an editor has emptied, and not yet written.
        if config.sources.is_empty() && !config.has_control() {
            return Err(Error::usage(format!("{}: it has no [[source]]", path.display())));
        }
        sources.apply(config).context(path.display())
    }
}

impl Control {
    /// The config in force, in which every source has its name.
    pub fn config(&self) -> Config {
        Config::clone(&lock(&self.sources).config)
    }

    /// Makes the run follow `config`: its sources, lines, zones, ignore areas, grounds and alerts.
    /// A source is started again only if its own settings differ, if it had failed, or if it is a
    /// recording that gets its first snapshot or clip; the others lose no frame, track or count. Sources of your own stay.
    ///
    /// It is refused, and nothing changes, if `config` is wrong, or differs in a key that is read
    /// only at the start, such as the model.
    pub fn apply(&self, config: Config) -> Result<()> {
        lock(&self.sources).apply(config)
    }
}

impl Controller for Control {
    fn config(&self) -> Arc<Config> {
        lock(&self.sources).config.clone()
    }

    fn edit(&self, edit: &Edit, save: bool) -> Result<Saved> {
        let mut sources = lock(&self.sources);
        let is_named = |name: &str| edit.kind == TableKind::Source && edit.name == name;
        let config = edit.applied_to(&sources.config);
        let change = sources.prepare(config, is_named)?;
        let saved = match save {
            // Whatever is wrong with the file, the request is not at fault.
            true => sources.save(edit).map_err(|error| {
                Error::failure(format!("not saved, so nothing has changed: {error}"))
            })?,
            false => Saved::NotAsked,
        };
        sources.commit(change).map(|()| saved)
    }
}

impl Sources {
    fn apply(&mut self, config: Config) -> Result<()> {
        let change = self.prepare(config, |_| true)?;
        self.commit(change)
    }

    /// Makes `edit` in the file as it is now. Whatever else was changed there waits for a reload.
    fn save(&self, edit: &Edit) -> Result<Saved> {
        let Some(path) = self.config.reloadable_file() else { return Ok(Saved::NoFile) };
        let old = ConfigFile::read(path, &self.config)?;
        let new = old.edited(edit, &self.config)?;
        let at_next_start = |file: &ConfigFile| {
            let mut config = (self.overrides)(file.config.clone())?;
            config.name_sources_like(&self.config);
            Ok::<_, Error>(config)
        };
        let next = at_next_start(&new)?;
        let is_overridden = match edit.is_delete() {
            true => !edit.targets(&next).is_empty(),
            false => old.config != new.config && at_next_start(&old)? == next,
        };
        if is_overridden {
            return Ok(Saved::Overridden);
        } else if edit.source.as_ref().is_some_and(|source| next.source(source).is_none()) {
            return Ok(Saved::SourceNotInFile);
        }
        let check = || self.check_rules(&next, &next.sources_of_rules());
        next.check().and_then(|()| check()).context(path.display())?;
        new.write().map(|()| Saved::Yes)
    }
}

/// Refuses lines, zones and alerts that are wrong, or that ask for what the models cannot give.
pub(super) fn check_against_models(config: &Config, sources: &[&str], chain: &Chain) -> Result<()> {
    let labels = Vec::from_iter(chain.on_frames().specs().iter().map(|spec| spec.labels.clone()));
    analytics::check_rules(config, sources, &labels)?;
    let detectors = || chain.on_frames().specs().iter().filter(|it| it.yields() == Yields::Boxes);
    // Without labels, it is not known which classes a model has.
    if detectors().all(|spec| !spec.labels.is_empty()) {
        let found = Vec::from_iter(detectors().flat_map(ModelSpec::kept_classes));
        analytics::check_classes_found(config, &found)?;
    }
    for alert in &config.alerts {
        let classes = config.unmerged(&alert.classes);
        for (name, answers) in &alert.attributes {
            chain.check_answers(name, answers, &classes).map_err(|fault| {
                Error::usage(format!("alert `{}`: `attributes` {fault}", alert.name))
            })?;
        }
    }
    check_blur(config, chain)
}

/// Refuses a `blur` that would hide nothing, or whose model would not see all that is shown.
fn check_blur(config: &Config, chain: &Chain) -> Result<()> {
    let specs = chain.groups().flat_map(|group| group.specs());
    let detectors = Vec::from_iter(specs.filter(|spec| spec.yields() == Yields::Boxes).cloned());
    let crops = |(_, input): &(_, InputSource)| match input {
        InputSource::Image(image) => image.resize == Resize::CenterCrop,
        _ => false,
    };
    if let Some(spec) =
        detectors.iter().find(|spec| !config.blur.is_empty() && spec.inputs.iter().any(crops))
    {
        return Err(Error::usage(format!(
            "blur: `{}` sees only the middle of a picture; give it another `resize`",
            spec.name
        )));
    }
    check_classes(&config.unmerged(&config.blur), &detectors).context("blur")
}
