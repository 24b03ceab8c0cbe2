//! Refuses lines, zones and other rules that could not do what their author meant.

use std::sync::Arc;

use super::ground::Ground;
use super::idle::{RuleEntry, check_places};
use super::shapes::{self, Point};
use crate::base::error::{Context, Error, Result, require};
use crate::base::geometry::Resize;
use crate::config::{ClassName, Config, LineConfig, is_like_address};
use crate::model::{Chain, InputSource, ModelSpec, Yields, check_classes};

const MAX_RULES: usize = 1024;
const MAX_CORNERS: usize = 256;

/// Refuses bad lines, zones, `[[ignore]]`, `[[ground]]` and `merge`: their geometry, a name used twice on one source, a source that is
/// not in `sources`, and a class that is in none of `labels` (if any are known).
pub fn check_rules(config: &Config, sources: &[&str], labels: &[Arc<[Arc<str>]>]) -> Result<()> {
    require(
        config.lines.len() + config.zones.len() <= MAX_RULES,
        format_args!("the limit is {MAX_RULES} lines and zones"),
    )?;
    check_merge(config, labels).context("merge")?;
    let check_scope = |source, classes| {
        refuse_address(source, config, sources)?;
        check_source(source, sources)?;
        check_counted_classes(classes, config, labels)
    };
    let entries = RuleEntry::all(&config.lines, &config.zones);
    for (index, entry) in entries.iter().enumerate() {
        (config.lines.get(index).map_or_else(|| check_zone(&entry.points), check_line))
            .and_then(|()| check_name(entry, &entries[..index]))
            .and_then(|()| check_scope(entry.source, entry.classes))
            .with_context(|| format!("{} `{}`", entry.kind, entry.name))?;
    }
    let own_ignores = config.sources.iter().flat_map(|source| &source.ignores);
    for (number, area) in (1..).zip(config.ignores.iter().chain(own_ignores)) {
        check_zone(&area.points)
            .and_then(|()| check_scope(area.source.as_deref(), &area.classes))
            .with_context(|| format!("[[ignore]] {number}"))?;
    }
    for (index, ground) in config.grounds.iter().enumerate() {
        let is_alone = config.grounds[..index].iter().all(|other| other.source != ground.source);
        check_points(&ground.points)
            .and_then(|()| Ground::new(ground))
            .and_then(|_| check_scope(ground.source.as_deref(), &[]))
            .and_then(|()| require(is_alone, "its source has another; a source has one ground"))
            .with_context(|| format!("[[ground]] {}", index + 1))?;
    }
    for alert in &config.alerts {
        check_scope(alert.source.as_deref(), &alert.classes)
            .with_context(|| format!("alert `{}`", alert.name))?;
    }
    // A source without a name is known by its place.
    let roi = |name, index: usize| {
        let unnamed = config.sources.get(index).filter(|source| source.name.is_none());
        config.source(name).or(unnamed).and_then(|source| source.roi).or(config.roi)
    };
    let rois = Vec::from_iter((0..).zip(sources).map(|(index, &name)| (name, roi(name, index))));
    // A run checks its rules again once the labels are known, and warns only the first time.
    check_places(&entries, &rois, labels.is_empty())
}

/// Refuses lines, zones and alerts whose `classes` have none of those that are `found`: the number
/// and label of each class of which the models on frames report boxes.
pub fn check_classes_found(config: &Config, found: &[(u32, Arc<str>)]) -> Result<()> {
    let found = Vec::from_iter(found.iter().map(|(class, it)| (*class, config.merged(*class, it))));
    let any_is_in = |lists: &[&[ClassName]]| {
        found.iter().any(|(class, label)| {
            let has = |names: &[ClassName]| names.iter().any(|it| it.matches(*class, label));
            lists.iter().all(|names| names.is_empty() || has(names))
        })
    };
    let rules = RuleEntry::all(&config.lines, &config.zones);
    if let Some(rule) = rules.iter().find(|rule| !any_is_in(&[rule.classes])) {
        return Err(rule.refusal(match found.is_empty() {
            true => "no model finds objects; it needs a detector",
            false => "the model's `classes` leave out all of its own",
        }));
    }
    for alert in config.alerts.iter().filter(|alert| !alert.classes.is_empty()) {
        let mut watched = rules.iter().filter(|rule| rule.name == alert.on);
        if !watched.any(|rule| any_is_in(&[rule.classes, &alert.classes])) {
            return Err(Error::usage(format!(
                "alert `{}` can never be raised: `{}` counts none of its `classes`",
                alert.name, alert.on
            )));
        }
    }
    Ok(())
}

/// Refuses lines, zones and alerts that are wrong, or that ask for what the models cannot give.
pub fn check_against_models(config: &Config, sources: &[&str], chain: &Chain) -> Result<()> {
    let labels = Vec::from_iter(chain.on_frames().specs().iter().map(|spec| spec.labels.clone()));
    check_rules(config, sources, &labels)?;
    let detectors = || chain.on_frames().specs().iter().filter(|it| it.yields() == Yields::Boxes);
    // Without labels, it is not known which classes a model has.
    if detectors().all(|spec| !spec.labels.is_empty()) {
        let found = Vec::from_iter(detectors().flat_map(ModelSpec::kept_classes));
        check_classes_found(config, &found)?;
    }
    for (rule, who, classes) in config.whos() {
        config.check_prompted(&who).and_then(|()| chain.check_who(&who, &classes)).context(rule)?;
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

fn check_points(points: &[Point]) -> Result<()> {
    match points.iter().find(|point| !point.iter().all(|value| (0.0..=1.0).contains(value))) {
        Some(point) => Err(Error::usage(format!(
            "{point:?} is outside the picture; points are fractions from 0 to 1, so divide pixels \
             by the width and height"
        ))),
        None => Ok(()),
    }
}

fn check_line(LineConfig { from, to, directions, .. }: &LineConfig) -> Result<()> {
    check_points(&[*from, *to])?;
    let are_names = |[a, b]: &[String; 2]| a != b && !a.trim().is_empty() && !b.trim().is_empty();
    require(directions.iter().all(are_names), "`directions` needs two different names")?;
    require(from != to, "`from` and `to` are the same point")
}

fn check_zone(corners: &[Point]) -> Result<()> {
    let count = corners.len();
    require(
        (3..=MAX_CORNERS).contains(&count),
        format_args!("it needs 3 to {MAX_CORNERS} points, and has {count}"),
    )?;
    check_points(corners)?;
    require(!shapes::crosses_itself(corners), "its sides cross; list the points in order")?;
    require(shapes::area(corners) > 1e-9, "its points enclose no area")
}

fn check_name(entry: &RuleEntry, earlier: &[RuleEntry]) -> Result<()> {
    require(!entry.name.trim().is_empty(), "it needs a name")?;
    let clashes = |other: &RuleEntry| {
        other.name == entry.name && entry.source.zip(other.source).is_none_or(|(a, b)| a == b)
    };
    require(!earlier.iter().any(clashes), "another line or zone on its source has that name")
}

/// An address may hold a password. With no source yet, `sources` has whatever the rules name.
fn refuse_address(source: Option<&str>, config: &Config, sources: &[&str]) -> Result<()> {
    let is_name = |name: &str| {
        config.sources.iter().any(|source| source.name.as_deref() == Some(name))
            || sources.contains(&name) && !name.contains('/')
    };
    require(
        source.is_none_or(|source| !is_like_address(source) || is_name(source)),
        "`source` takes a source's name, not its address; give the [[source]] a `name`",
    )
}

fn check_source(source: Option<&str>, sources: &[&str]) -> Result<()> {
    let (name, known) = (source.unwrap_or_default(), sources.join(", "));
    let is_known = source.is_none() || sources.contains(&name);
    require(is_known, format_args!("there is no source `{name}`; the sources are: {known}"))
}

/// Every class of every model, by number and label.
fn known(labels: &[Arc<[Arc<str>]>]) -> impl Iterator<Item = (u32, &str)> {
    labels.iter().flat_map(|labels| (0..).zip(labels.iter().map(|label| &**label)))
}

fn check_class(class: &ClassName, config: &Config, labels: &[Arc<[Arc<str>]>]) -> Result<()> {
    if known(labels).next().is_none() || known(labels).any(|(n, label)| class.matches(n, label)) {
        return Ok(());
    }
    let names = known(labels).map(|(_, label)| label).chain(config.merge.keys().map(|it| &**it));
    Err(Error::usage(format!(
        "no model has a class `{class}`; `framepipe inspect MODEL` lists the labels, and those of a model with `on` are not counted{}",
        class.hint(names)
    )))
}

/// The labels under which `merge` puts `class`.
fn merged_into<'a>(
    class: &ClassName,
    config: &'a Config,
    labels: &[Arc<[Arc<str>]>],
) -> impl Iterator<Item = &'a String> {
    let is_same = move |other: &ClassName| {
        other == class || known(labels).any(|(n, it)| class.matches(n, it) && other.matches(n, it))
    };
    let groups = config.merge.iter().filter(move |(label, classes)| {
        is_same(&ClassName::Label(label.to_string())) || classes.iter().any(is_same)
    });
    groups.map(|(label, _)| label)
}

fn check_merge(config: &Config, labels: &[Arc<[Arc<str>]>]) -> Result<()> {
    for (label, classes) in &config.merge {
        require(!label.trim().is_empty(), "a label is empty")?;
        require(!classes.is_empty(), format_args!("`{label}` lists no class"))?;
        for class in classes {
            check_class(class, config, labels)?;
            if let Some(other) = merged_into(class, config, labels).find(|other| *other != label) {
                return Err(Error::usage(format!("`{class}` is in both `{label}` and `{other}`")));
            }
        }
    }
    Ok(())
}

/// Rules see the labels that `merge` gives, and no longer those that it replaces.
fn check_counted_classes(
    classes: &[ClassName],
    config: &Config,
    labels: &[Arc<[Arc<str>]>],
) -> Result<()> {
    classes.iter().try_for_each(|class| match merged_into(class, config, labels).next() {
        Some(label) => require(
            class.to_string() == *label,
            format_args!("`merge` reports `{class}` as `{label}`, so name `{label}` in `classes`"),
        ),
        None => check_class(class, config, labels),
    })
}
