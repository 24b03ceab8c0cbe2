//! How a config differs from the one that is running.

use super::declare::Mark;
use super::keys::{Config, KEYS, SourceConfig};
use crate::base::error::{Result, require};

impl Config {
    /// Refuses `new` if it differs in keys that are read only at the start, and names them.
    pub(crate) fn check_change_to(&self, new: &Self) -> Result<()> {
        let new = &new.with_prompts_of(self);
        let fixed = KEYS.iter().filter(|key| !key.has(Mark::Reloads) && (key.differs)(self, new));
        let keys = Vec::from_iter(fixed.map(|key| format!("`{}`", key.name))).join(", ");
        require(
            keys.is_empty(),
            format_args!("{keys} cannot change while running; restart for that"),
        )
    }

    /// The kinds of table, other than sources, in which `new` differs.
    pub(crate) fn changed_rules(&self, new: &Self) -> Vec<&'static str> {
        let own = |source: &SourceConfig| {
            let old = source.name.as_deref().and_then(|name| self.source(name));
            old.is_some_and(|old| old.ignores != source.ignores)
        };
        let kinds = [
            ("lines", self.lines != new.lines),
            ("zones", self.zones != new.zones),
            ("grounds", self.grounds != new.grounds),
            ("prompts", self.models != new.models),
            ("alerts", self.alerts != new.alerts),
            ("ignore areas", self.ignores != new.ignores || new.sources.iter().any(own)),
        ];
        kinds.into_iter().filter_map(|(kind, differs)| differs.then_some(kind)).collect()
    }

    /// Whether the source `name` can go on as it is under `new`.
    pub(crate) fn keeps_source(&self, new: &Self, name: &str) -> bool {
        let started_with = |config: &Self| {
            let source = SourceConfig { ignores: Vec::new(), ..config.source(name)?.clone() };
            Some((config.settings_of(&source), source))
        };
        started_with(self).is_some_and(|old| Some(old) == started_with(new))
    }

    /// Gives each source without a name that of a `running` one with the same address. A name made
    /// from its place in the list would move to another camera when an earlier one is removed.
    pub(crate) fn name_sources_like(&mut self, running: &Self) {
        for index in 0..self.sources.len() {
            let SourceConfig { name: None, uri, .. } = &self.sources[index] else { continue };
            let alike = running.sources.iter().filter(|source| source.uri == *uri);
            let mut names = alike.filter_map(|source| source.name.as_ref());
            self.sources[index].name = names.find(|name| self.source(name).is_none()).cloned();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::parse::parse;

    #[test]
    fn keys_that_need_a_restart_are_named() {
        let running = parse("source = 'a.mp4'").unwrap();
        let check = |text| running.check_change_to(&parse(text).unwrap());
        check("source = 'b.mp4'\ndetect_fps = 5\nline = {name = 'a', from = [0,0], to = [1,1]}")
            .unwrap();
        let refusal =
            check("model = 'b.onnx'\nloop = true\nserve = {token = 's3cret'}").unwrap_err();
        assert!(refusal.to_string().starts_with("`model`, `loop`, `serve` cannot"), "{refusal}");
    }

    #[test]
    fn a_camera_without_a_name_keeps_its_own_when_an_earlier_one_goes() {
        let named = |number| format!("[[source]]\nname = 'cam{number}'\nuri = 'rtsp://{number}'\n");
        let running = parse(&String::from_iter((0..3).map(named))).unwrap();
        let mut new = parse("source = ['rtsp://2', 'rtsp://2', 'rtsp://9']").unwrap();
        new.name_sources_like(&running);
        let names = Vec::from_iter(new.sources.iter().map(|source| source.name.as_deref()));
        assert_eq!(names, [Some("cam2"), None, None]);
        assert!(running.keeps_source(&new, "cam2") && !running.keeps_source(&new, "cam0"));
        new.detect_fps = Some(5.0);
        assert!(!running.keeps_source(&new, "cam2"));
    }
}
