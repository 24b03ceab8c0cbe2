use toml::Table;

use super::{ConfigFile, Edit, TableKind, document};
use crate::config::Config;
use crate::config::parse::parse;

const TABLES: &str = "# header
conf = 0.30 # beside a key

# above the first
[[source]]
name = 'a'
uri = 'rtsp://a'
[[source.ignore]] # beside a heading
# above a key
points = [[0, 0], [1, 0], [1, 1]]

# above a line
[[line]]
name = 'a'
source = 'a'
from = [0.50, 0]
to = [0.5, 1]

[[source]]
name = 'b'
uri = 'rtsp://b'

# at the end
";
const INLINE: &str = "# header
source = [
  # above the first
  { name = 'a', uri = 'rtsp://a' },
  { name = 'b', uri = 'rtsp://b' },
] # beside a key
# above a line
line = { name = 'a', from = [0.5, 0], to = [0.5, 1] }
[zone]
name = 'b'
points = [[0, 0], # beside a corner
  [1, 0], [1, 1], # beside the last
]
# above a key
classes = 'car' # beside a class
# at the end";

fn put(kind: TableKind, name: &str, keys: &str) -> Edit {
    Edit::put(kind, name, keys.parse::<Table>().unwrap(), Vec::new()).unwrap()
}

fn edited(text: &str, edit: &Edit) -> String {
    document::edited(text, &parse(text).unwrap(), edit, &[]).unwrap()
}

/// `edit` made in a file that was `loaded`, and has `text` by now.
fn merged(loaded: &str, text: &str, edit: &Edit) -> Option<String> {
    let running = parse(loaded).unwrap();
    let [loaded, file] = [loaded, text]
        .map(|text| ConfigFile::with_text("c.toml".as_ref(), text.into(), &running).unwrap());
    Some(file.edited(edit, &loaded, &running).unwrap()?.text)
}

#[test]
fn any_edits_say_in_the_text_what_they_did_to_the_config_and_keep_the_comments() {
    let mut rng = fastrand::Rng::with_seed(16);
    let names = ["a", "b", "c", "\"'''\\\n[[x]]\u{7f}é"];
    for round in 0..150 {
        let mut text = [TABLES, INLINE, &TABLES.replace('\n', "\r\n")][round % 3].to_owned();
        let comments = |text: &str| {
            let each = text.lines().filter_map(|line| Some(line.split_once('#')?.1.to_owned()));
            std::collections::BTreeSet::from_iter(each)
        };
        let (wanted_comments, count) = (comments(&text), text.matches('#').count());
        for _ in 0..8 {
            let (name, x) = (rng.choice(names).unwrap(), rng.f64());
            let on = rng.choice(["", "source = 'a'", "source = 'b'"]).unwrap();
            let (kind, keys) = match rng.u8(..6) {
                0 => (TableKind::Source, format!("uri = 'rtsp://{x}'")),
                1 => (TableKind::Source, format!("uri = 'x'\nignore = [{{points = [[{x}, 0]]}}]")),
                2 => (TableKind::Line, format!("from = [{x}, 0]\nto = [1, 1]\n{on}")),
                3 => (TableKind::Alert, format!("on = 'a'\ncooldown_seconds = {x}\n{on}")),
                4 => (TableKind::Zone, format!("points = [[0, 0], [{x}, 0], [1, 0], [1, 1]]")),
                _ => (TableKind::Zone, format!("points = [[{x}, 0]]\nanchor = 'center'\n{on}")),
            };
            let edit = match rng.u8(..3) {
                0 => put(kind, name, &keys),
                1 => put(kind, name, &keys).renamed(&x.to_string()).unwrap(),
                _ => Edit::delete(kind, name, None),
            };
            let wanted = edit.applied_to(&parse(&text).unwrap());
            text = edited(&text, &edit);
            assert_eq!(parse(&text).expect(&text), wanted, "{text}");
        }
        assert_eq!(
            (comments(&text), text.matches('#').count()),
            (wanted_comments, count),
            "{text}"
        );
        let crlf = if round % 3 == 2 { text.matches('\n').count() } else { 0 };
        assert_eq!(text.matches("\r\n").count(), crlf);
    }
}

#[test]
fn an_edit_changes_no_other_letter() {
    let added = edited(TABLES, &put(TableKind::Source, "c", "fps = 5\nuri = 'rtsp://c'"));
    assert_eq!(added, format!("{TABLES}\n[[source]]\nname = \"c\"\nuri = \"rtsp://c\"\nfps = 5\n"));
    assert_eq!(edited(&added, &Edit::delete(TableKind::Source, "c", None)), TABLES);
    let moved = put(TableKind::Line, "a", "source = 'a'\nfrom = [0.5, 0]\nto = [0.7, 1]");
    assert_eq!(edited(TABLES, &moved), TABLES.replace("[0.5, 1]", "[0.7, 1]"));
}

#[test]
fn a_source_takes_what_is_on_it_alone_and_the_later_ones_keep_their_names() {
    let text = "source = ['rtsp://0', 'rtsp://1']
        line = [{name = 'own', source = 'cam0', from = [0, 0], to = [1, 1]},
                {name = 'all', from = [0, 0], to = [1, 1]}]
        alert = [{name = 'x', on = 'own'}, {name = 'y', on = 'all'}]";
    let mut running: Config = parse(text).unwrap();
    (0..2).for_each(|index| running.sources[index].name = Some(format!("cam{index}")));
    let edit = Edit::delete(TableKind::Source, "cam0", None);
    let left = parse(&document::edited(text, &running, &edit, &[]).unwrap()).unwrap();
    assert_eq!(left, edit.applied_to(&running));
    assert_eq!(left.sources[0].name.as_deref(), Some("cam1"));
    assert_eq!([left.lines.len(), left.alerts.len()], [1, 1]);
    assert_eq!([&left.lines[0].name, &left.alerts[0].name], ["all", "y"]);
}

const ZONE: &str = "[[zone]]
name = 'till'
points = [
  [0.10, 0.1], # by the door
  [0.9, 0.1], # by the window
  [0.9, 0.9],
]
anchor = 'bottom' # the default
[[alert]]
name = 'queue'
on = 'till' # this one
";
const MOVED: &str = "points = [[0.1, 0.1], [0.9, 0.2], [0.9, 0.9]]";

#[test]
fn a_corner_moves_and_a_name_changes_and_nothing_else_does() {
    let moved = || put(TableKind::Zone, "till", MOVED);
    let wanted = ZONE.replace("[0.9, 0.1]", "[0.9, 0.2]");
    assert_eq!(merged(ZONE, ZONE, &moved()).unwrap(), wanted);
    let renamed = moved().renamed("desk").unwrap();
    assert_eq!(merged(ZONE, ZONE, &renamed).unwrap(), wanted.replace("'till'", "\"desk\""));
    let refusal = Edit::delete(TableKind::Zone, "till", None).check(&parse(ZONE).unwrap());
    assert!(refusal.unwrap_err().to_string().starts_with("the alert `queue` watches `till`"));
}

#[test]
fn an_edit_by_hand_stays_or_stops_the_one_that_would_undo_it() {
    let (moved, deleted) =
        (put(TableKind::Zone, "till", MOVED), Edit::delete(TableKind::Zone, "till", None));
    let other_key = ZONE.replace("'bottom'", "'center'");
    let both = other_key.replace("[0.9, 0.1]", "[0.9, 0.2]");
    assert_eq!(merged(ZONE, &other_key, &moved), Some(both));
    assert_eq!(merged(ZONE, &other_key.replace("on = 'till'", "on = 'x'"), &deleted), None);
    assert_eq!(merged(ZONE, &ZONE.replace("0.10", "0.3"), &moved), None);
    assert_eq!(merged(ZONE, "", &moved), None, "deleted by hand");
    assert_eq!(merged("", ZONE, &moved), None, "added by hand");
}

#[test]
fn an_alert_follows_a_direction_that_loses_its_name() {
    let ends = "from = [0.5, 0]\nto = [0.5, 1]\n";
    let text = format!(
        "[[line]]\nname = 'a'\n{ends}directions = ['west', 'east']\n\
         [[alert]]\nname = 'b'\non = 'a'\ndirection = 'east'\n"
    );
    for (names, watched) in [
        ("directions = ['up', 'down']", "down"),
        ("directions = ['east', 'west']", "east"),
        ("", "out"),
    ] {
        let edit = put(TableKind::Line, "a", &format!("{ends}{names}"));
        let running = edit.applied_to(&parse(&text).unwrap());
        assert_eq!(running.alerts[0].direction.as_deref(), Some(watched));
        assert_eq!(parse(&edited(&text, &edit)).unwrap().alerts, running.alerts);
    }
}
